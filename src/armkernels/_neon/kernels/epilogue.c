// The curves. Each works on whole vectors, tails included, so that a result never depends on
// its position.
#include "epilogue.h"

#include <math.h>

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

INLINE vec sigmoid(vec x) {
    struct exponential parts = exponential(minus_abs(x));
    vec one = vec_splat(1), e = vec_mul(parts.power, vec_add(one, parts.rest));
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

// The floors on x keep -inf from meeting a factor of 0.
INLINE vec evaluate(enum curve curve, vec x, vec slope) {
    switch (curve) {
    case SIGMOID: return sigmoid(x);
    case TANH: return hyperbolic_tangent(x);
    case LOG: return logarithm(x);
    case SILU: return vec_mul(at_least(x, EXP_FLOOR), sigmoid(x));
    case HARDSWISH: return vec_mul(at_least(x, -3), hard_sigmoid(x));
    case HARDSIGMOID: return hard_sigmoid(x);
    default: return vec_if_less(x, vec_splat(0), vec_mul(x, slope), x);
    }
}

INLINE void apply_vector(enum curve curve, float *p, const float *slopes, bool one_slope, ptrdiff_t n) {
    vec slope = curve != PRELU ? vec_splat(0) : one_slope ? vec_splat(*slopes) : vec_load_upto(slopes, n);
    vec_store_upto(p, evaluate(curve, vec_load_upto(p, n), slope), n);
}

INLINE void apply(enum curve curve, const float *slopes, struct results r) {
    for (ptrdiff_t row = 0; row < r.rows; row++)
        for (ptrdiff_t i = 0; i < r.columns; i += LANES) {
            const float *slope = curve == PRELU ? slopes + r.channel + (r.channel_per_row ? row : i) : NULL;
            apply_vector(curve, r.data + row * r.stride + i, slope, r.channel_per_row, r.columns - i);
        }
}

void curve_apply(const struct activation *activation, const struct results *results) {
    switch (activation->curve) {
    case NO_CURVE: break;
    case SIGMOID: apply(SIGMOID, NULL, *results); break;
    case TANH: apply(TANH, NULL, *results); break;
    case LOG: apply(LOG, NULL, *results); break;
    case SILU: apply(SILU, NULL, *results); break;
    case HARDSWISH: apply(HARDSWISH, NULL, *results); break;
    case HARDSIGMOID: apply(HARDSIGMOID, NULL, *results); break;
    case PRELU: apply(PRELU, activation->slopes, *results); break;
    }
}
