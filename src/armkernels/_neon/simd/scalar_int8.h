// The fallback for int8, in plain C. vector.h states the contract.
#pragma once

#include "scalar_quads.h"

enum { LANES = 4, REGISTERS = 8, SUM_ROWS = 2, PANEL_VECTORS = 2, DOT_UNITS = 2, DOTS_NEED_CARE = false };
#define UNIT_COST 4

typedef int32_t vec __attribute__((vector_size(16))), dots __attribute__((vector_size(16)));
typedef float reals __attribute__((vector_size(16)));
typedef struct {
    element values[8];
} octet;

INLINE vec vec_load_part(const lane *p, ptrdiff_t n) {
    vec v = {0};
    memcpy(&v, p, n * sizeof(lane));
    return v;
}

INLINE void vec_store_part(lane *p, vec v, ptrdiff_t n) { memcpy(p, &v, n * sizeof(lane)); }
INLINE vec vec_load(const lane *p) { return vec_load_part(p, LANES); }
INLINE void vec_store(lane *p, vec v) { vec_store_part(p, v, LANES); }
INLINE vec vec_splat(lane x) { return x + (vec){0}; }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE reals vec_to_reals(vec v) { return __builtin_convertvector(v, reals); }

INLINE reals reals_load(const float *p) { return (reals){p[0], p[1], p[2], p[3]}; }
INLINE void reals_store(float *p, reals x) { memcpy(p, &x, sizeof x); }
INLINE reals reals_splat(float x) { return x - (reals){0}; }
INLINE reals reals_add(reals a, reals b) { return a + b; }
INLINE reals reals_mul(reals a, reals b) { return a * b; }
INLINE reals reals_steps(reals x, reals step, reals reciprocal) { return (void)reciprocal, x / step; }

INLINE void octet_store(element *p, octet x, ptrdiff_t n) { memcpy(p, &x, min(n, 8)); }

INLINE void octet_store_halves(element *first, element *second, octet x) {
    memcpy(first, x.values, 4), memcpy(second, x.values + 4, 4);
}

INLINE octet octet_clamp(octet x, element low, element high) {
    for (int i = 0; i < 8; i++)
        x.values[i] = x.values[i] < low ? low : x.values[i] > high ? high : x.values[i];
    return x;
}

INLINE void octet_centre(vec out[2], const element *p, element zero) {
    for (int i = 0; i < 2; i++)
        out[i] = (vec){p[4 * i], p[4 * i + 1], p[4 * i + 2], p[4 * i + 3]} - zero;
}

// Adding 1.5 * 2^23 rounds to the nearest integer, with ties to even.
static inline octet octet_round(reals a, reals b, element zero) {
    octet y;
    for (int i = 0; i < 8; i++) {
        float x = i < 4 ? a[i] : b[i - 4];
        x = x > 255 ? 255 : x > -255 ? x : -255;
        y.values[i] = (element)min(INT8_MAX, max(INT8_MIN, (int)((x + 0x1.8p23f) - 0x1.8p23f) + zero));
    }
    return y;
}

INLINE quad quad_max(quad a, quad b) {
    for (int i = 0; i < 16; i++)
        a.bytes[i] = (element)a.bytes[i] > (element)b.bytes[i] ? a.bytes[i] : b.bytes[i];
    return a;
}

INLINE quad unit_load(const element *p) {
    uint32_t unit;
    memcpy(&unit, p, sizeof unit);
    return quad_load((uint32_t[]){unit, unit, unit, unit});
}

typedef int16_t eight_shorts __attribute__((vector_size(16)));
typedef struct {
    int16_t values[4];
} short_factors;

INLINE vec vec_load_shorts(const element *p) {
    return (vec)(eight_shorts){p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]};
}

INLINE short_factors short_factors_load(const element *p, int count) {
    short_factors factors = {0};
    memcpy(&factors, p, count * sizeof(int16_t));
    return factors;
}

INLINE void vecs_madd_shorts(vec sums[2], vec shorts, short_factors factors, int i) {
    int16_t values[8];
    uint32_t totals[8];
    memcpy(values, &shorts, sizeof values), memcpy(totals, sums, sizeof totals);
    for (int j = 0; j < 8; j++)
        totals[j] += (uint32_t)(values[j] * factors.values[i]);
    memcpy(sums, totals, sizeof totals);
}

typedef int16_t shorts __attribute__((vector_size(32)));

INLINE shorts byte_products(quad a, quad b) {
    typedef int8_t bytes __attribute__((vector_size(16)));
    bytes x, y;
    memcpy(&x, &a, sizeof x), memcpy(&y, &b, sizeof y);
    return __builtin_convertvector(x, shorts) * __builtin_convertvector(y, shorts);
}

INLINE void vecs_madd_bytes(vec sums[4], quad a, quad b) {
    shorts p = byte_products(a, b);
    for (int i = 0; i < 4; i++)
        sums[i] += (vec){p[4 * i], p[4 * i + 1], p[4 * i + 2], p[4 * i + 3]};
}

INLINE void vecs_madd_two(vec sums[4], const quad a[2], const quad b[2]) {
    vecs_madd_bytes(sums, a[0], b[0]), vecs_madd_bytes(sums, a[1], b[1]);
}

INLINE dots dots_from(vec start) { return start; }
INLINE vec dots_total(dots d) { return d; }

INLINE dots dots_add(dots sum, quad a, quad b) {
    shorts p = byte_products(a, b);
    for (int i = 0; i < 4; i++)
        sum += (vec){p[i], p[4 + i], p[8 + i], p[12 + i]};
    return sum;
}

INLINE dots dots_add_two(dots sum, const quad a[2], quad b0, quad b1) {
    return dots_add(dots_add(sum, a[0], b0), a[1], b1);
}
