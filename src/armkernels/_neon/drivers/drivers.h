// A driver cuts a job into items, says how much scratch they need, and calls the kernels. The job
// must outlive the work that describes it.
#pragma once

#include "jobs.h"
#include "runtime/work.h"

#define direct_work PER_BACKEND(direct_work)
#define direct_weight_floats PER_BACKEND(direct_weight_floats)
#define winograd_work PER_BACKEND(winograd_work)
#define winograd_weights_work PER_BACKEND(winograd_weights_work)
#define winograd_weight_floats PER_BACKEND(winograd_weight_floats)
#define stencil_work PER_BACKEND(stencil_work)
#define stencil_weight_floats PER_BACKEND(stencil_weight_floats)
#define stage_work PER_BACKEND(stage_work)
#define matmul_work PER_BACKEND(matmul_work)
#define transpose_work PER_BACKEND(transpose_work)
#define pad_work PER_BACKEND(pad_work)
#define scale_add_work PER_BACKEND(scale_add_work)
#define frame_work PER_BACKEND(frame_work)
#define resize_work PER_BACKEND(resize_work)
#define global_average_work PER_BACKEND(global_average_work)

struct work direct_work(const struct conv *conv);
struct work winograd_work(const struct conv *conv);
struct work winograd_weights_work(const struct conv *conv);
struct work stencil_work(const struct conv *conv);
struct work stage_work(const struct stage *stage);
struct work matmul_work(const struct matmul *matmul);
struct work transpose_work(const struct transpose *transpose);
struct work pad_work(const struct pad *pad);
struct work scale_add_work(const struct scale_add *scale_add);
struct work frame_work(const struct frame *frame);
struct work resize_work(const struct resample *resample);
struct work global_average_work(const struct resample *resample);

// How many floats of packed weights each method reads.
int64_t direct_weight_floats(const struct conv_plan *plan);
int64_t winograd_weight_floats(const struct conv_plan *plan);
int64_t stencil_weight_floats(const struct conv_plan *plan);

// An item of a memory-bound kernel writes about this much: enough to hide the cost of starting
// it, and little enough that a second pass finds it in L1.
enum { ITEM_BYTES = 16384, ITEM_FLOATS = ITEM_BYTES / sizeof(float) };

// The scratch that a table of offsets takes.
INLINE int64_t table_floats(int64_t entries) {
    return entries * (int64_t)(sizeof(ptrdiff_t) / sizeof(float));
}

INLINE void fill_table(ptrdiff_t *table, ptrdiff_t rows, ptrdiff_t row_stride, ptrdiff_t columns,
                       ptrdiff_t column_stride) {
    for (ptrdiff_t row = 0; row < rows; row++)
        for (ptrdiff_t column = 0; column < columns; column++)
            *table++ = row * row_stride + column * column_stride;
}

// Counts the steps of a batch's outer `rank` loops.
INLINE ptrdiff_t batch_count(const struct batch *batch, int rank) {
    ptrdiff_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= batch->sizes[axis];
    return count;
}

// Finds where step `index` of those loops lies in both arrays.
INLINE void batch_offsets(ptrdiff_t offsets[2], const struct batch *batch, int rank, ptrdiff_t index) {
    offsets[0] = offsets[1] = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
        ptrdiff_t position = peel(&index, batch->sizes[axis]);
        offsets[0] += position * batch->strides[axis][0];
        offsets[1] += position * batch->strides[axis][1];
    }
}
