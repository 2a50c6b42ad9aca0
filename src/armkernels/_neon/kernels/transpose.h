// The one transpose, for ak.transpose and for every layer that meets NCHW.
#pragma once

#include "simd/vector.h"

#define transpose_block PER_BACKEND(transpose_block)
#define copy_runs PER_BACKEND(copy_runs)

// to[column][row] = from[row][column], for elements of any size. Strides are in bytes. The
// caller sizes the block for the cache; the two sides must not overlap.
struct transposition {
    uint8_t *to;
    const uint8_t *from;
    ptrdiff_t to_stride, from_stride, rows, columns;
};

void transpose_block(const struct transposition *t, ptrdiff_t element_size);

// Rows and columns of runs of `bytes` each, with strides in bytes. In float32's build alone.
struct runs {
    uint8_t *to;
    const uint8_t *from;
    ptrdiff_t rows, to_row, from_row, columns, to_column, from_column;
};

void copy_runs(const struct runs *r, ptrdiff_t bytes);
