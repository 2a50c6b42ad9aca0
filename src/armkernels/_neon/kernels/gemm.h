// The one matrix product: C = clamp(bias + addend + A @ B).
#pragma once

#include "epilogue.h"

#define gemm PER_BACKEND(gemm)

// A is never packed. Tables of offsets say where its rows start, and where each row's runs of
// consecutive floats lie, so a row can be a matrix's, a tile's channels, or a patch of an image.
// B is cut into panels of PANEL columns, and is read in whole vectors.
// Each sum is taken in order of depth, so its bits don't depend on how rows and columns are cut.
struct gemm {
    ptrdiff_t rows, columns;
    const float *a;
    const ptrdiff_t *a_rows, *runs;
    ptrdiff_t run_count, run_length; // at least 1 each; their product is the depth
    const float *b;
    ptrdiff_t b_stride, panel_stride;
    float *c;
    const ptrdiff_t *c_rows;
    const float *addend; // NULL, or laid out as C, which it may be
    const float *bias;   // NULL, one a row, or one a column and read in whole vectors
    bool bias_per_row;
    struct clamp clamp;
};

void gemm(const struct gemm *g);
