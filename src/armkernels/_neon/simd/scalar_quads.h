// The fallback's moves, which every element type shares. vector.h states the contract.
#pragma once

typedef struct {
    uint8_t bytes[16];
} quad;

INLINE quad quad_load(const void *p) {
    quad q;
    memcpy(&q, p, sizeof q);
    return q;
}

INLINE void quad_store(void *p, quad q) { memcpy(p, &q, sizeof q); }

INLINE void quads_split(quad out[], const void *p, int ways, int size) {
    for (int i = 0; i < 16; i += size)
        for (int way = 0; way < ways; way++)
            memcpy(out[way].bytes + i, (const uint8_t *)p + i * ways + way * size, size);
}

INLINE void quads_merge(void *p, const quad in[], int ways, int size) {
    for (int i = 0; i < 16; i += size)
        for (int way = 0; way < ways; way++)
            memcpy((uint8_t *)p + i * ways + way * size, in[way].bytes + i, size);
}

INLINE void quads_transpose(quad rows[], int size) {
    quad columns[16];
    quads_split(columns, rows, 16 / size, size);
    memcpy(rows, columns, 16 / size * sizeof(quad));
}

INLINE void quad_store_part(void *p, quad q, ptrdiff_t bytes, int size) { (void)size, memcpy(p, &q, bytes); }
