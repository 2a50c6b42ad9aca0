// What happens to a sum on its way to memory. `struct epilogue` has the formula.
#pragma once

#include "runtime/job.h"
#include "simd/vector.h"

#define finish_results PER_BACKEND(finish_results)

#if FLOATING
INLINE vec clamped(vec x, const struct clamp *clamp) {
    return vec_clamp(x, vec_splat(clamp->low), vec_splat(clamp->high));
}

INLINE float clamped_number(float x, const struct clamp *clamp) {
    return x < clamp->low ? clamp->low : x > clamp->high ? clamp->high : x; // NaN passes
}
#endif

// How int8's sums become elements. Floating point has no use for it.
struct rescale {
    const float *scales; // one a channel, read in whole vectors
    int8_t zero, low, high;
    bool has_lowest;
};

INLINE struct rescale rescale_of(const struct job *job, ptrdiff_t channel) {
    const struct epilogue *e = &job->epilogue;
    if (FLOATING || !e->rescales)
        return (struct rescale){0};
    return (struct rescale){(const float *)job->scales + channel, (int8_t)e->zero,
                            e->clamp.low > INT8_MIN ? (int8_t)e->clamp.low : INT8_MIN,
                            e->clamp.high < INT8_MAX ? (int8_t)e->clamp.high : INT8_MAX, e->has_lowest};
}

// Rows of results. Either each row or each column is a channel, counted from `channel`.
struct results {
    element *data;
    ptrdiff_t rows, stride, columns, channel;
    bool channel_per_row;
    const element *residual; // a late one, or NULL
    ptrdiff_t residual_stride;
};

INLINE bool has_late_terms(const struct job *job) {
    return job->shifts || job->epilogue.residual_is_late || job->epilogue.last_clamp.applies;
}

INLINE bool needs_finishing(const struct job *job) {
    return job->epilogue.curve != NO_CURVE || has_late_terms(job);
}

// Whether finishing treats channels differently.
INLINE bool finishes_by_channel(const struct job *job) { return job->epilogue.curve == PRELU || job->shifts; }

// The part of the epilogue that follows the clamp, in place.
void finish_results(const struct job *job, const struct results *results);
