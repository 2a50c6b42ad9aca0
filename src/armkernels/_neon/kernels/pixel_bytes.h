// A frame's tensor as bytes, for quantised models.
#pragma once

#include "images.h"
#include "simd/vector.h"

// The output's element type. With bytes, its strides count bytes.
enum { TO_FLOATS, TO_UINT8, TO_INT8 };

// Rounds to the nearest, ties to even, and saturates. `from` is overwritten, up to a whole vector.
INLINE void round_to_bytes(uint8_t *restrict to, float *restrict from, ptrdiff_t count, ptrdiff_t type) {
    const vec low = vec_splat(type == TO_INT8 ? -128 : 0), high = vec_splat(type == TO_INT8 ? 127 : 255);
    const vec shift = vec_splat(0x1.8p23f); // a sum with it has the integer in its lowest bits
    for (ptrdiff_t i = 0; i < count; i += LANES)
        vec_store(from + i, vec_add(vec_clamp(vec_load(from + i), low, high), shift));
    for (ptrdiff_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, from + i, sizeof bits);
        to[i] = (uint8_t)bits;
    }
}

INLINE int64_t tensor_bytes(const struct images *l, ptrdiff_t type) {
    return images_bytes(l) / (type == TO_FLOATS ? 1 : SIZE);
}
