#include "kernels/epilogue.h"

#include "curves.h"

// A vector of one of the epilogue's parameters, for the results at `row` and `column`.
INLINE vec parameter(const lane *values, const struct results *r, ptrdiff_t row, ptrdiff_t column,
                     ptrdiff_t n) {
    return r->channel_per_row ? vec_splat(values[r->channel + row])
                              : vec_load_upto(values + r->channel + column, n);
}

// BATCH vectors of n lanes, each `down` rows and `across` columns after the last. They may be one and the
// same.
INLINE void bend_batch(enum curve curve, const lane *slopes, const struct results *r, ptrdiff_t row,
                       ptrdiff_t column, ptrdiff_t down, ptrdiff_t across, ptrdiff_t n) {
    const int count = BATCH;
    element *p = r->data + row * r->stride + column;
    ptrdiff_t apart = down * r->stride + across;
    vec x[BATCH], y[BATCH], slope[BATCH];
    EACH x[i] = vec_load_upto(p + i * apart, n);
    EACH slope[i] = curve == PRELU ? parameter(slopes, r, row + i * down, column + i * across, n) : x[i];
    evaluate(curve, y, x, slope, BATCH);
    EACH vec_store_upto(p + i * apart, y[i], n);
}

// Columns that fill no batch along a row are batched down the rows.
INLINE void bend(enum curve curve, const lane *slopes, struct results r) {
    ptrdiff_t whole = r.columns - r.columns % (BATCH * LANES);
    for (ptrdiff_t row = 0; row < r.rows && whole > 0; row++)
        for (ptrdiff_t column = 0; column < whole; column += BATCH * LANES)
            bend_batch(curve, slopes, &r, row, column, 0, LANES, LANES);
    for (ptrdiff_t column = whole; column < r.columns; column += LANES)
        for (ptrdiff_t row = 0, down; row < r.rows; row += down ? BATCH : 1) {
            down = row + BATCH <= r.rows;
            bend_batch(curve, slopes, &r, row, column, down, 0, r.columns - column);
        }
}

static void apply_curve(const struct job *job, const struct results *results) {
    switch (job->epilogue.curve) {
#define BEND(name)                                                                                           \
    case name: bend(name, job->slopes, *results); break;
        EACH_CURVE(BEND)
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
