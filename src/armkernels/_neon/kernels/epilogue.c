#include "epilogue.h"

#include "curves.h"

// A vector of one of the epilogue's parameters, for the results at `row` and `column`.
INLINE vec parameter(const lane *values, const struct results *r, ptrdiff_t row, ptrdiff_t column,
                     ptrdiff_t n) {
    return r->channel_per_row ? vec_splat(values[r->channel + row])
                              : vec_load_upto(values + r->channel + column, n);
}

INLINE void bend_vector(enum curve curve, const lane *slopes, const struct results *r, ptrdiff_t row,
                        ptrdiff_t column, ptrdiff_t n) {
    element *p = r->data + row * r->stride + column;
    vec slope = curve == PRELU ? parameter(slopes, r, row, column, n) : vec_splat(0);
    vec_store_upto(p, evaluate(curve, vec_load_upto(p, n), slope), n);
}

INLINE void bend(enum curve curve, const lane *slopes, struct results r) {
    for (ptrdiff_t row = 0; row < r.rows; row++) {
        ptrdiff_t i = 0;
        for (; i + LANES <= r.columns; i += LANES)
            bend_vector(curve, slopes, &r, row, i, LANES);
        if (i < r.columns)
            bend_vector(curve, slopes, &r, row, i, r.columns - i);
    }
}

static void apply_curve(const struct job *job, const struct results *results) {
    switch (job->epilogue.curve) {
    case SIGMOID: bend(SIGMOID, NULL, *results); break;
    case TANH: bend(TANH, NULL, *results); break;
    case LOG: bend(LOG, NULL, *results); break;
    case SILU: bend(SILU, NULL, *results); break;
    case HARDSWISH: bend(HARDSWISH, NULL, *results); break;
    case HARDSIGMOID: bend(HARDSIGMOID, NULL, *results); break;
    case PRELU: bend(PRELU, job->slopes, *results); break;
    case GELU: bend(GELU, NULL, *results); break;
    case GELU_TANH: bend(GELU_TANH, NULL, *results); break;
    case ERF: bend(ERF, NULL, *results); break;
    default: assert(job->epilogue.curve == NO_CURVE);
    }
}

INLINE void add_to_vector(const struct job *job, const struct results *r, bool scales, ptrdiff_t row,
                          ptrdiff_t column, ptrdiff_t n) {
    element *p = r->data + row * r->stride + column;
    vec y = vec_load_upto(p, n);
    if (scales)
        y = vec_madd(parameter(job->shifts, r, row, column, n), y, parameter(job->scales, r, row, column, n));
    if (r->residual)
        y = vec_add(y, vec_load_upto(r->residual + row * r->residual_stride + column, n));
    vec_store_upto(p, job->epilogue.last_clamp.applies ? clamped(y, &job->epilogue.last_clamp) : y, n);
}

INLINE void add_late_terms(const struct job job, struct results r, bool scales) {
    for (ptrdiff_t row = 0; row < r.rows; row++) {
        ptrdiff_t i = 0;
        for (; i + LANES <= r.columns; i += LANES)
            add_to_vector(&job, &r, scales, row, i, LANES);
        if (i < r.columns)
            add_to_vector(&job, &r, scales, row, i, r.columns - i);
    }
}

void finish_results(const struct job *job, const struct results *results) {
    assert(!results->residual == !job->epilogue.residual_is_late);
    apply_curve(job, results);
    if (job->shifts)
        add_late_terms(*job, *results, true);
    else if (has_late_terms(job))
        add_late_terms(*job, *results, false);
}
