// The one matrix product: C = clamp(bias + addend + A @ B).
#pragma once

#include "epilogue.h"
#include "runtime/core.h"

#define gemm PER_BACKEND(gemm)
#define gemm_centred PER_BACKEND(gemm_centred)

// A is never packed. Tables of offsets say where its rows start, and where each row's runs of
// consecutive elements lie, so a row can be a matrix's, a tile's channels, or a patch of an image.
// B is cut into panels of PANEL columns, and is read in whole vectors.
// Each sum is taken in order of depth, so its bits don't depend on how rows and columns are cut.
struct gemm {
    ptrdiff_t rows, columns;
    const element *a;
    const ptrdiff_t *a_rows, *runs;
    ptrdiff_t run_count, run_length; // at least 1 each; their product is the depth
    const element *b;
    ptrdiff_t b_stride, panel_stride;
    element *c;
    const ptrdiff_t *c_rows;
    const element *addend; // NULL, or rows like C's, which it may be
    const ptrdiff_t *addend_rows;
    const lane *bias; // NULL, one a row, or one a column and read in whole vectors
    bool bias_per_row;
    struct clamp clamp;
    struct rescale rescale;
    // A deep product takes several passes, and its sums wait in `carry` between them. In float16, two
    // passes may do without.
    bool resumes, pauses;
    total *carry;
    const ptrdiff_t *carry_rows;
    // For Winograd, whose panels are points. Each has an A of its own, and is a chance to fetch what is
    // upcoming.
    ptrdiff_t a_panel_stride, upcoming_per_panel;
    const element *upcoming;
};

INLINE void prefetch_upcoming(const struct gemm *g, ptrdiff_t panel) {
    const element *p = g->upcoming + panel * g->upcoming_per_panel;
    for (ptrdiff_t i = 0; i < g->upcoming_per_panel; i += LINE)
        __builtin_prefetch(p + i, 0, 2);
}

void gemm(const struct gemm *g);

// In int8: the same, where B stands for itself less a zero point for each column. It needs the carry.
// Runs are made of pixels whose `channels` elements are followed by junk, up to a whole unit of depth.
void gemm_centred(const struct gemm *g, const lane *zeros, ptrdiff_t channels);

// Moves C, and all that goes with its columns, to the right.
INLINE void gemm_skip_columns(struct gemm *g, ptrdiff_t count) {
    g->c += count;
    if (!FLOATING)
        g->rescale.scales += count;
    g->addend = g->addend ? g->addend + count : NULL;
    g->carry = g->carry ? g->carry + count : NULL;
    g->bias = g->bias && !g->bias_per_row ? g->bias + count : g->bias;
}

// A patch of C, held in registers. Its last vector has `last_lanes` lanes in use.
struct patch {
    ptrdiff_t row, column, last_lanes, b_stride;
    const element *a, *b;
};

// The last two patches share the rows that are left, because a patch of very few has too few sums to
// hide a multiply-add's latency.
INLINE ptrdiff_t patch_rows(ptrdiff_t left) {
    return left >= 2 * SUM_ROWS ? SUM_ROWS : left > SUM_ROWS ? (left + 1) / 2 : left;
}

// About 16 rows of a panel ahead: at full speed that covers the latency of DRAM.
enum { PREFETCH_ELEMENTS = 16 * PANEL * DEPTH_UNIT };
