// The curves. Each works on whole vectors, tails included, so that a result never depends on
// its position.
#pragma once

#include <math.h>

#include "runtime/job.h"
#include "simd/vector.h"

#define SIGN_BIT 0x80000000u
#define ROUNDER 0x1.8p23f // adding it leaves the nearest integer in a float's low bits
// ln 2 in two parts; the first is short enough to multiply exactly by any exponent.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f
#define EXP_FLOOR -88.0f // exp gives 0 from here down

INLINE vec at_least(vec x, float low) { return vec_clamp(x, vec_splat(low), vec_splat(INFINITY)); }
INLINE vec minus_abs(vec x) { return (vec)((vec_bits)x | SIGN_BIT); }

// Horner's rule, highest power first.
INLINE vec polynomial(vec x, const float coefficients[], int count) {
    vec sum = vec_splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_madd(vec_splat(coefficients[i]), sum, x);
    return sum;
}

// exp(x) = power + power * rest for x <= 0, where `power` is a power of two and `rest` is
// Taylor's series for exp(r) - 1, with |r| <= ln(2) / 2.
struct exponential {
    vec power, rest;
};

INLINE struct exponential exponential(vec x) {
    static const float taylor[] = {1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f};
    x = at_least(x, EXP_FLOOR);
    vec biased = vec_madd(vec_splat(ROUNDER + 127), x, vec_splat((float)M_LOG2E));
    vec n = vec_sub(biased, vec_splat(ROUNDER + 127));
    vec r = vec_msub(vec_msub(x, n, vec_splat(LN2_HIGH)), n, vec_splat(LN2_LOW));
    return (struct exponential){(vec)((vec_bits)biased << 23),
                                vec_madd(r, vec_mul(r, r), polynomial(r, taylor, 6))};
}

INLINE vec exp_of_negative(vec x) {
    struct exponential parts = exponential(x);
    return vec_mul(parts.power, vec_add(vec_splat(1), parts.rest));
}

INLINE vec sigmoid(vec x) {
    vec one = vec_splat(1), e = exp_of_negative(minus_abs(x));
    return vec_div(vec_if_less(x, vec_splat(0), e, one), vec_add(one, e));
}

// tanh|x| = -m / (m + 2), where m = exp(-2|x|) - 1 stays accurate near 0.
INLINE vec hyperbolic_tangent(vec x) {
    struct exponential parts = exponential(minus_abs(vec_add(x, x)));
    vec m = vec_madd(vec_sub(parts.power, vec_splat(1)), parts.power, parts.rest);
    vec_bits magnitude = (vec_bits)vec_div(m, vec_add(m, vec_splat(2))) & ~SIGN_BIT;
    return (vec)(magnitude | ((vec_bits)x & SIGN_BIT));
}

// With x = 2^n (1 + f), 1 + f between sqrt(1/2) and sqrt(2), and s = f / (2 + f):
// log(1 + f) = 2 atanh(s) = f - s (f - 2s^2/3 - 2s^4/5 - ...).
INLINE vec logarithm(vec x) {
    static const float series[] = {2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f};
    const uint32_t one = 0x3f800000, root_half = 0x3f3504f3;
    vec zero = vec_splat(0), smallest_normal = vec_splat(0x1p-126f);
    vec_bits bits =
        (vec_bits)vec_if_less(x, smallest_normal, vec_mul(x, vec_splat(0x1p23f)), x) + (one - root_half);
    vec offset = vec_if_less(x, smallest_normal, vec_splat(ROUNDER + 127 + 23), vec_splat(ROUNDER + 127));
    vec n = vec_sub((vec)((bits >> 23) | (vec_bits)vec_splat(ROUNDER)), offset);
    vec f = vec_sub((vec)((bits & 0x7fffff) + root_half), vec_splat(1));
    vec s = vec_div(f, vec_add(f, vec_splat(2))), square = vec_mul(s, s);
    vec y = vec_msub(f, s, vec_msub(f, square, polynomial(square, series, 4)));
    y = vec_madd(vec_madd(y, n, vec_splat(LN2_LOW)), n, vec_splat(LN2_HIGH));
    y = vec_if_less(zero, x, y, vec_if_less(x, zero, vec_splat(NAN), vec_splat(-INFINITY)));
    return vec_if_less(x, vec_splat(INFINITY), y, x);
}

INLINE vec hard_sigmoid(vec x) {
    return vec_mul(vec_clamp(vec_add(x, vec_splat(3)), vec_splat(0), vec_splat(6)), vec_splat(1 / 6.f));
}

// 1 - erf|x|, to 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
INLINE vec error_tail(vec x) {
    static const float series[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vec one = vec_splat(1), negative = at_least(minus_abs(x), -10);
    vec t = vec_div(one, vec_msub(one, negative, vec_splat(0.3275911f)));
    return vec_mul(vec_mul(t, polynomial(t, series, 5)),
                   exp_of_negative(minus_abs(vec_mul(negative, negative))));
}

// Near 0 the tail would cancel, so Taylor's series takes over.
INLINE vec error_function(vec x) {
    static const float series[] = {M_2_SQRTPI / 216, -M_2_SQRTPI / 42, M_2_SQRTPI / 10, -M_2_SQRTPI / 3,
                                   M_2_SQRTPI};
    vec far = (vec)((vec_bits)vec_sub(vec_splat(1), error_tail(x)) | ((vec_bits)x & SIGN_BIT));
    return vec_if_less(vec_splat(-0.4f), minus_abs(x), vec_mul(x, polynomial(vec_mul(x, x), series, 5)), far);
}

INLINE vec normal_distribution(vec x) {
    vec tail = vec_mul(error_tail(vec_mul(x, vec_splat(M_SQRT1_2))), vec_splat(0.5f));
    return vec_if_less(x, vec_splat(0), tail, vec_sub(vec_splat(1), tail));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
INLINE vec tanh_distribution(vec x) {
    const float slope = M_2_SQRTPI * M_SQRT2;
    return sigmoid(vec_mul(x, vec_madd(vec_splat(slope), vec_mul(x, x), vec_splat(slope * 0.044715f))));
}

// The floors on x keep -inf from meeting a factor of 0.
INLINE vec evaluate(enum curve curve, vec x, vec slope) {
    switch (curve) {
    case SIGMOID: return sigmoid(x);
    case TANH: return hyperbolic_tangent(x);
    case LOG: return logarithm(x);
    case SILU: return vec_mul(at_least(x, EXP_FLOOR), sigmoid(x));
    case HARDSWISH: return vec_mul(at_least(x, -3), hard_sigmoid(x));
    case HARDSIGMOID: return hard_sigmoid(x);
    case GELU: return vec_mul(at_least(x, EXP_FLOOR), normal_distribution(x));
    case GELU_TANH: return vec_mul(at_least(x, EXP_FLOOR), tanh_distribution(x));
    case ERF: return error_function(x);
    default: return vec_if_less(x, vec_splat(0), vec_mul(x, slope), x);
    }
}
