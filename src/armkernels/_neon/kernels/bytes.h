// Copies and fills of short runs, where a call to the C library would cost more than the work.
#pragma once

#include "simd/vector.h"

// Covers from n to 2n bytes with two moves that may overlap.
INLINE void copy_ends(uint8_t *to, const uint8_t *from, ptrdiff_t bytes, int n) {
    memcpy(to, from, n);
    memcpy(to + bytes - n, from + bytes - n, n);
}

INLINE void copy_quads(uint8_t *to, const uint8_t *from, int count) {
    quad quads[LINE_BYTES / QUAD_BYTES];
    UNROLL
    for (int i = 0; i < count; i++)
        quads[i] = quad_load(from + i * QUAD_BYTES);
    UNROLL
    for (int i = 0; i < count; i++)
        quad_store(to + i * QUAD_BYTES, quads[i]);
}

// At least `quads` quads long, in steps of that many, of which the last may overlap.
INLINE void copy_by_quads(uint8_t *to, const uint8_t *from, ptrdiff_t bytes, int quads) {
    ptrdiff_t last = bytes - quads * QUAD_BYTES;
    for (ptrdiff_t i = 0; i < last; i += quads * QUAD_BYTES)
        copy_quads(to + i, from + i, quads);
    copy_quads(to + last, from + last, quads);
}

INLINE void copy_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t bytes) {
    if (__builtin_constant_p(bytes) || bytes > 4 * LINE_BYTES)
        memcpy(to, from, bytes);
    else if (bytes >= LINE_BYTES)
        copy_by_quads(to, from, bytes, LINE_BYTES / QUAD_BYTES);
    else if (bytes >= QUAD_BYTES)
        copy_by_quads(to, from, bytes, 1);
    else if (bytes >= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_ends(to, from, bytes, 2);
    else if (bytes == 1)
        *to = *from;
}

// As whole registers, whatever a lane holds.
INLINE void copy_elements(element *to, const element *from, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + LINE <= count; i += LINE) {
        vec line[LINE / ELEMENTS];
        UNROLL
        for (int v = 0; v < LINE / ELEMENTS; v++)
            line[v] = vec_load((const lane *)(from + i) + v * LANES);
        UNROLL
        for (int v = 0; v < LINE / ELEMENTS; v++)
            vec_store((lane *)(to + i) + v * LANES, line[v]);
    }
    UNROLL
    for (int v = 1; v < LINE / ELEMENTS; v++)
        if (i + ELEMENTS <= count)
            vec_store((lane *)(to + i), vec_load((const lane *)(from + i))), i += ELEMENTS;
    if (i < count && ELEMENTS == (int)LANES)
        vec_store_part((lane *)(to + i), vec_load_part((const lane *)(from + i), count - i), count - i);
    else if (i < count)
        copy_bytes((uint8_t *)(to + i), (const uint8_t *)(from + i), (count - i) * SIZE);
}

INLINE void fill_elements(element *to, element value, ptrdiff_t count) {
#if !FLOATING
    memset(to, value, count);
#else
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_splat(value));
    if (i < count)
        vec_store_part(to + i, vec_splat(value), count - i);
#endif
}
