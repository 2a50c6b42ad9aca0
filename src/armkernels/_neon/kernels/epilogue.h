// What happens to a sum on its way to memory: the clamp, then the curve.
#pragma once

#include "jobs.h"
#include "simd/vector.h"

#define curve_apply PER_BACKEND(curve_apply)

INLINE vec clamped(vec x, const struct clamp *clamp) {
    return vec_clamp(x, vec_splat(clamp->low), vec_splat(clamp->high));
}

// Rows of results. Either each row or each column is a channel, counted from `channel`.
struct results {
    float *data;
    ptrdiff_t rows, stride, columns, channel;
    bool channel_per_row;
};

// Applies the activation's curve, if it has one, in place.
void curve_apply(const struct activation *activation, const struct results *results);
