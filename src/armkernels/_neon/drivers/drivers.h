// A driver checks a plan, cuts its job into items, says how much scratch they need, and calls the
// kernels. Each defines its plan's struct, and is listed in table.c.
#pragma once

#include "runtime/job.h"
#include "simd/element.h"

// A driver NAME has a `struct NAME_plan`, and the functions `check` and `describe`. `operands` is
// `own_operands` or "", and the rest are the declarations of the structs within the plan.
#define DRIVER(name, operands, ...)                                                                          \
    static const struct declaration *const structs[] = {&name##_plan_struct, ##__VA_ARGS__, NULL};           \
    const struct driver PER_BACKEND(name##_driver) = {#name, structs, operands, check, describe}

enum {
    // An item of a memory-bound kernel writes about this much: enough to hide the cost of starting
    // it, and little enough that a second sweep finds it in L1.
    ITEM_BYTES = L1_BYTES / 2,
    ITEM_ELEMENTS = ITEM_BYTES / (int)sizeof(lane), // fewer bytes of int8, whose arithmetic is wider
    TABLE_BYTES = 256,
    MAX_BLOCK = 65536, // of anything that sizes scratch
};

INLINE bool is_block(ptrdiff_t size) { return 1 <= size && size <= MAX_BLOCK; }

// The scratch, in elements, that `count` things of another type take.
#define ROOM_FOR(count, type) (whole_lines((int64_t)(count) * sizeof(type)) / SIZE)

INLINE void fill_table(ptrdiff_t *table, ptrdiff_t rows, ptrdiff_t row_stride, ptrdiff_t columns,
                       ptrdiff_t column_stride) {
    for (ptrdiff_t row = 0; row < rows; row++)
        for (ptrdiff_t column = 0; column < columns; column++)
            *table++ = row * row_stride + column * column_stride;
}

// The needs of the operands that have a value for each channel.
INLINE void need_parameters(int64_t needs[], ptrdiff_t channels) {
    if (FLOATING)
        needs[SLOPES] = needs[SCALES] = needs[SHIFTS] = (int64_t)channels * sizeof(lane);
    else
        needs[TABLE] = TABLE_BYTES, needs[SCALES] = ((int64_t)channels + 16) * sizeof(float);
}

// Moves those operands, and the bias, to a later channel.
INLINE void skip_parameters(struct job *job, ptrdiff_t channels) {
    static const enum operand per_channel[] = {BIAS, SLOPES, SCALES, SHIFTS};
    for (int i = 0; i < 4; i++)
        if (job->operands[per_channel[i]] && (FLOATING || per_channel[i] != TABLE))
            job->operands[per_channel[i]] = (lane *)job->operands[per_channel[i]] + channels;
}
