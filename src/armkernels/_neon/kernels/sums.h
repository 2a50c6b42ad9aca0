// From int8's sums to float32 results. The int8 builds call their back end's float32 build for it.
#pragma once

#include "runtime/job.h"

#define scale_sums JOIN(scale_sums, FLOAT32_BACKEND)

// An int8 value q stands for (q - zero) * scale. It is as long as int8's FACTORS_AND_ZEROS, so it serves as
// them.
struct grid {
    float scale, zero, unused[2];
};

// Rows of sums, whose columns are channels counted from `channel`.
struct sums {
    const int32_t *data; // read in whole vectors, as `scales` and `biases` are
    ptrdiff_t rows, stride, columns, channel;
    float scale;
    const float *scales, *biases; // one a column
    const float *residual;        // or NULL
    float *output;
    ptrdiff_t residual_stride, output_stride;
};

// The job's floating-point epilogue, of sum * (scale * scales) + biases.
void scale_sums(const struct job *job, const struct sums *sums);
