// Winograd's arithmetic in integers, where F(4,3) is exact. A `vec` holds eight points or four products.
//
// A point is at most 100 times a pixel, or 49 times a weight, so it fits 16 bits. Products wrap around
// in 32, and the output transform gives 576 times each sum. 9 has an inverse there, but 64 has none, so
// sums must fit the other 26 bits. The compiler sees to that, in _graph/passes/integers.py.
#pragma once

#include "kernels/winograd.h"

enum { INVERSE_OF_9 = 0x38e38e39, GAIN_BITS = 6 };

typedef uint16_t point_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec load_as_points(const element *p) { return vec_load_shorts(p); }

INLINE vec add_points(vec sum, float factor, vec v) {
    point_bits term = (point_bits)v * (uint16_t)fabsf(factor);
    return (vec)(factor > 0 ? (point_bits)sum + term : (point_bits)sum - term);
}

INLINE vec add_products(vec sum, float factor, vec v) {
    vec_bits term = (vec_bits)v * (uint32_t)fabsf(factor);
    return (vec)(factor > 0 ? (vec_bits)sum + term : (vec_bits)sum - term);
}

INLINE vec scale_products(vec v, float factor) { return add_products(vec_splat(0), factor, v); }

// A row of a tile's outputs, for one vector of channels. Two pixels share an octet.
INLINE void store_outputs(const struct output_tiles *t, struct output_row row, vec out[], int tile) {
    const reals scales = reals_load(t->rescale.scales + row.channel);
    element *p = t->target.data + row.in_target;
    UNROLL
    for (int x = 0; x < tile; x += 2) {
        reals steps[2];
        UNROLL
        for (int i = 0; i < 2; i++) {
            vec sum = (vec)((vec_bits)out[x + i] * INVERSE_OF_9) >> GAIN_BITS;
            steps[i] = reals_mul(vec_to_reals(vec_add(sum, row.bias)), scales);
        }
        octet y = octet_round(steps[0], steps[1], t->rescale.zero);
        element *next = step(p, t->target.pixel_stride);
        octet_store_halves(p, next, octet_clamp(y, t->rescale.low, t->rescale.high));
        p = step(next, t->target.pixel_stride);
    }
}
