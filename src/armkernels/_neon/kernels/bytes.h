// Copies and fills of short runs, where a call to the C library would cost more than the work.
#pragma once

#include "simd/vector.h"

// Covers from n to 2n bytes with two moves that may overlap.
INLINE void copy_ends(uint8_t *to, const uint8_t *from, ptrdiff_t bytes, int n) {
    memcpy(to, from, n);
    memcpy(to + bytes - n, from + bytes - n, n);
}

INLINE void copy_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t bytes) {
    if (__builtin_constant_p(bytes) || bytes > 32)
        memcpy(to, from, bytes);
    else if (bytes >= 16)
        copy_ends(to, from, bytes, 16);
    else if (bytes >= 8)
        copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
        copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        copy_ends(to, from, bytes, 2);
    else if (bytes == 1)
        *to = *from;
}

INLINE void copy_floats(float *to, const float *from, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + LINE <= count; i += LINE) {
        vec line[LINE / LANES];
        UNROLL
        for (int v = 0; v < LINE / LANES; v++)
            line[v] = vec_load(from + i + v * LANES);
        UNROLL
        for (int v = 0; v < LINE / LANES; v++)
            vec_store(to + i + v * LANES, line[v]);
    }
    for (; i < count; i += LANES)
        vec_store_upto(to + i, vec_load_upto(from + i, count - i), count - i);
}

INLINE void fill_floats(float *to, float value, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_splat(value));
    if (i < count)
        vec_store_part(to + i, vec_splat(value), count - i);
}
