// Winograd's arithmetic in floating point, where points and products are elements like any other.
#pragma once

#include "kernels/winograd.h"

INLINE vec load_as_points(const element *p) { return vec_load(p); }

// sum + factor * v. Subtracting lets factors of both signs share a register.
INLINE vec add_points(vec sum, float factor, vec v) {
    if (factor == 1 || factor == -1)
        return factor > 0 ? vec_add(sum, v) : vec_sub(sum, v);
    return factor > 0 ? vec_madd(sum, v, vec_splat(factor)) : vec_msub(sum, v, vec_splat(-factor));
}

INLINE vec add_products(vec sum, float factor, vec v) { return add_points(sum, factor, v); }
INLINE vec scale_products(vec v, float factor) { return factor == 1 ? v : vec_mul(v, vec_splat(factor)); }

// A row of a tile's outputs, for one vector of channels.
INLINE void store_outputs(const struct output_tiles *t, struct output_row row, vec out[], int tile) {
    UNROLL
    for (int x = 0; x < tile; x++)
        out[x] = row.has_bias ? out[x] : vec_add(out[x], row.bias);
    if (row.adds) {
        const element *addend = t->target.addend.data + row.in_addend;
        UNROLL
        for (int x = 0; x < tile; x++, addend = step(addend, t->target.addend.pixel_stride))
            out[x] = vec_add(out[x], vec_load(addend));
    }
    element *p = t->target.data + row.in_target;
    UNROLL
    for (int x = 0; x < tile; x++, p = step(p, t->target.pixel_stride))
        vec_store(p, clamped(out[x], &t->clamp));
}
