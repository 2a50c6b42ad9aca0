// The fallback, in plain C: the compiler lowers these vectors to whatever its target has.
// vector.h states the contract.
#pragma once

#include "scalar_quads.h"

#ifndef SCALAR_LANES
#define SCALAR_LANES 4 // CI also builds with 16, to show that no algorithm assumes four
#endif

// With four lanes, the 16 accumulators take half of VFP's registers.
enum { LANES = SCALAR_LANES, REGISTERS = 8, SUM_ROWS = 4, PANEL_VECTORS = 1 };

typedef float vec __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t vec_mask __attribute__((vector_size(sizeof(vec))));
typedef const float *factors;

INLINE vec vec_load_part(const float *p, ptrdiff_t n) {
    vec v = {0};
    memcpy(&v, p, n * sizeof(float));
    return v;
}

INLINE void vec_store_part(float *p, vec v, ptrdiff_t n) { memcpy(p, &v, n * sizeof(float)); }
INLINE vec vec_load(const float *p) { return vec_load_part(p, LANES); }
INLINE void vec_store(float *p, vec v) { vec_store_part(p, v, LANES); }
INLINE vec vec_splat(float x) { return x - (vec){0}; }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_madd(vec sum, vec a, vec b) { return sum + a * b; }
INLINE vec vec_msub(vec sum, vec a, vec b) { return sum - a * b; }
INLINE factors factors_load(const float *p) { return p; }
INLINE vec vec_madd_factor(vec sum, vec v, factors f, int i) { return sum + v * f[i]; }

INLINE void vecs_split(vec out[2], const float *p) {
    float evens[LANES], odds[LANES];
    for (int i = 0; i < LANES; i++)
        evens[i] = p[2 * i], odds[i] = p[2 * i + 1];
    out[0] = vec_load(evens), out[1] = vec_load(odds);
}

INLINE vec vec_select(vec_mask mask, vec then, vec otherwise) {
    return (vec)((mask & (vec_mask)then) | (~mask & (vec_mask)otherwise));
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) { return vec_select(a < b, then, otherwise); }
INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) { return vec_select(a == b, then, otherwise); }
INLINE vec vec_max(vec a, vec b) { return vec_select((a < b) | (b != b), b, a); }
INLINE vec vec_clamp(vec x, vec low, vec high) {
    return vec_select(x < low, low, vec_select(x > high, high, x));
}

INLINE float vec_sum(vec v) {
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            v[i] += v[i + half];
    return v[0];
}

INLINE void vecs_from_bytes(vec out[], const uint8_t *p) {
    float values[16];
    for (int i = 0; i < 16; i++)
        values[i] = p[i];
    memcpy(out, values, sizeof values);
}

INLINE void vecs_from_pixels(vec out[3], const uint8_t *p) {
    for (int c = 0; c < 3; c++) {
        float values[LANES];
        for (int i = 0; i < LANES; i++)
            values[i] = p[4 * i + c];
        out[c] = vec_load(values);
    }
}

INLINE void vecs_store_pixels(float *p, const vec in[3]) {
    for (int i = 0; i < LANES; i++)
        for (int c = 0; c < 3; c++)
            p[3 * i + c] = in[c][i];
}
