// From sums to elements.
#pragma once

#include "simd/vector.h"

enum { MAX_OCTETS = 8 };

// Each pair of sums gives an octet. All take each step together, so that none waits for the step before.
INLINE void requantise(octet y[], const vec sums[], const reals scales[2], element zero, int count) {
    reals x[2 * MAX_OCTETS];
    UNROLL
    for (int i = 0; i < 2 * count; i++)
        x[i] = vec_to_reals(sums[i]);
    UNROLL
    for (int i = 0; i < 2 * count; i++)
        WORK_OUT_BY_NOW(x[i]);
    UNROLL
    for (int i = 0; i < 2 * count; i++)
        x[i] = reals_mul(x[i], scales[i % 2]);
    UNROLL
    for (int i = 0; i < 2 * count; i++)
        WORK_OUT_BY_NOW(x[i]);
    UNROLL
    for (int i = 0; i < count; i++)
        y[i] = octet_round(x[2 * i], x[2 * i + 1], zero);
    UNROLL
    for (int i = 0; i < count; i++)
        WORK_OUT_BY_NOW(y[i]);
}
