// Nested loops, outermost first, over several strided arrays.
#pragma once

#include "drivers.h"

#define MAX_RANK 64 // NumPy's most axes
#define LOOPED 4    // the most arrays

PLAN_STRUCT(loop, { ptrdiff_t size, strides[LOOPED]; });

PLAN_STRUCT(loops, {
    ptrdiff_t rank;
    struct loop at[MAX_RANK];
});

INLINE bool loops_have_steps(const struct loops *loops, ptrdiff_t least_rank) {
    bool valid = least_rank <= loops->rank && loops->rank <= MAX_RANK;
    for (ptrdiff_t axis = 0; valid && axis < loops->rank; axis++)
        valid &= loops->at[axis].size >= 1;
    return valid;
}

// Only the moves take negative strides. An operand starts at its lowest address, and this is where the
// first step lies.
INLINE int64_t loops_origin(const struct loops *loops, int array) {
    int64_t origin = 0;
    for (ptrdiff_t axis = 0; axis < loops->rank; axis++)
        origin -= (int64_t)(loops->at[axis].size - 1) * min(loops->at[axis].strides[array], 0);
    return origin;
}

INLINE bool loops_are_valid(const struct loops *loops, ptrdiff_t least_rank) {
    bool valid = loops_have_steps(loops, least_rank);
    for (int i = 0; valid && i < LOOPED; i++)
        valid = loops_origin(loops, i) == 0;
    return valid;
}

// Where the highest step lies in one array.
INLINE int64_t loops_end(const struct loops *loops, int array) {
    int64_t end = 0;
    for (ptrdiff_t axis = 0; axis < loops->rank; axis++)
        end += (int64_t)(loops->at[axis].size - 1) * absolute(loops->at[axis].strides[array]);
    return end;
}

// Counts the steps of the outer `rank` loops.
INLINE ptrdiff_t loops_count(const struct loops *loops, ptrdiff_t rank) {
    ptrdiff_t count = 1;
    for (ptrdiff_t axis = 0; axis < rank; axis++)
        count *= loops->at[axis].size;
    return count;
}

// Finds where step `index` of those loops lies in each array.
INLINE void loops_offsets(ptrdiff_t offsets[LOOPED], const struct loops *loops, ptrdiff_t rank,
                          ptrdiff_t index) {
    memset(offsets, 0, LOOPED * sizeof *offsets);
    for (ptrdiff_t axis = rank - 1; axis >= 0; axis--) {
        ptrdiff_t position = peel(&index, loops->at[axis].size);
        for (int i = 0; i < LOOPED; i++)
            offsets[i] += position * loops->at[axis].strides[i];
    }
}
