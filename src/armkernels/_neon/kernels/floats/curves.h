// The curves. Each works on whole vectors, tails included, so that a result never depends on
// its position.
#pragma once

#include <math.h>

#include "runtime/job.h"
#include "simd/vector.h"

// A curve is a long chain of dependent steps, and a core looks too few instructions ahead to overlap two
// such chains itself. So each step is written for several vectors at once.
enum { BATCH = REGISTERS >= 32 ? 4 : 2 };
#define EACH                                                                                                 \
    UNROLL                                                                                                   \
    for (int i = 0; i < count; i++)

#define SIGN_BIT ((lane_bits)1 << (8 * sizeof(lane) - 1))
#define ROUNDER (1.5f * (1 << MANTISSA_BITS)) // adding it leaves the nearest integer in a lane's low bits
#define EXP_FLOOR (-(EXPONENT_BIAS + 0.3f) * (float)M_LN2)  // exp gives 0 here
#define EXP_CEILING ((EXPONENT_BIAS + 1.3f) * (float)M_LN2) // and infinity here

INLINE vec at_least(vec x, float low) { return vec_max(x, vec_splat(low)); }
INLINE vec minus_abs(vec x) { return (vec)((vec_bits)x | SIGN_BIT); }

// Horner's rule, highest power first.
INLINE vec polynomial(vec x, const float coefficients[], int count) {
    vec sum = vec_splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_madd(vec_splat(coefficients[i]), sum, x);
    return sum;
}

// The same for several vectors. Terms are paired, since each constant that starts a sum costs a move.
INLINE void polynomials(vec y[], const vec x[], const float c[], int terms, int count) {
    EACH y[i] = terms % 2 ? vec_splat(c[0]) : vec_madd(vec_splat(c[1]), x[i], vec_splat(c[0]));
    UNROLL
    for (int k = 2 - terms % 2; k < terms; k += 2)
        EACH y[i] = vec_madd(vec_madd(vec_splat(c[k + 1]), x[i], vec_splat(c[k])), y[i], vec_mul(x[i], x[i]));
}

// exp(sign * x) = power + power * rest, where `power` is a power of two and `rest` is exp(r) - 1, with
// |r| <= ln(2) / 2. The series is a least-squares fit, and is summed in pairs, which takes fewer moves.
// With `lift`, the power is 2^lift times as large, which extends the range downwards.
INLINE void lifted_exponentials(vec power[], vec rest[], const vec x[], float sign, int lift, int count) {
    static const float c[] = {0x1.p-1f, 0x1.5554acp-3f, 0x1.5554acp-5f, 0x1.1229bap-7f, 0x1.6d7584p-10f};
    const float floor = EXP_FLOOR - lift * (float)M_LN2, ceiling = EXP_CEILING - lift * (float)M_LN2;
    const vec low = vec_splat(sign > 0 ? floor : -ceiling), high = vec_splat(sign > 0 ? ceiling : -floor);
    const vec rounder = vec_splat(ROUNDER + EXPONENT_BIAS + lift);
    vec r[BATCH], n[BATCH], square[BATCH], lower[BATCH], upper[BATCH];
    EACH r[i] = vec_clamp(x[i], low, high);
    EACH power[i] = vec_madd(rounder, r[i], vec_splat(sign * (float)M_LOG2E));
    EACH n[i] = vec_sub(power[i], rounder);
    EACH r[i] = vec_msub(r[i], n[i], vec_splat(sign * LN2_HIGH));
    EACH power[i] = (vec)((vec_bits)power[i] << MANTISSA_BITS);
    EACH r[i] = vec_msub(r[i], n[i], vec_splat(sign * LN2_LOW)); // sign times the true r
    EACH square[i] = vec_mul(r[i], r[i]);
    EACH lower[i] = vec_madd(vec_splat(sign * c[0]), r[i], vec_splat(c[1]));
    if (MANTISSA_BITS > 10) {
        EACH upper[i] = vec_madd(vec_splat(sign * c[2]), r[i], vec_splat(c[3]));
        EACH upper[i] = vec_madd(upper[i], square[i], vec_splat(sign * c[4]));
        EACH lower[i] = vec_madd(lower[i], upper[i], square[i]);
    }
    EACH rest[i] = vec_madd(r[i], lower[i], square[i]); // sign times the true rest
}

INLINE void exponentials(vec power[], vec rest[], const vec x[], float sign, int count) {
    lifted_exponentials(power, rest, x, sign, 0, count);
}

// 1 + rest, from what `exponentials` gives.
INLINE vec mantissa(vec rest, float sign) {
    return sign > 0 ? vec_add(vec_splat(1), rest) : vec_sub(vec_splat(1), rest);
}

// exp(x) * 2^24, which is normal wherever exp(x) is not 0.
INLINE vec lifted_exp_of_negative(vec x) {
    vec power, rest;
    lifted_exponentials(&power, &rest, &x, 1, MANTISSA_BITS + 1, 1);
    return vec_mul(power, mantissa(rest, 1));
}

// As a square, so that it overflows and goes subnormal where the true value does.
INLINE void powers_of_e(vec y[], const vec x[], int count) {
    vec power[BATCH], rest[BATCH];
    EACH y[i] = vec_mul(x[i], vec_splat(0.5f));
    exponentials(power, rest, y, 1, count);
    EACH y[i] = vec_mul(power[i], mantissa(rest[i], 1));
    EACH y[i] = vec_mul_gradually(y[i], y[i]);
}

// m (m + 2), where m = exp(x / 2) - 1 stays finite.
INLINE void powers_of_e_less_one(vec y[], const vec x[], int count) {
    vec power[BATCH], m[BATCH];
    EACH y[i] = vec_clamp(vec_mul(x[i], vec_splat(0.5f)), vec_splat(EXP_FLOOR), vec_splat(EXP_CEILING - 2));
    exponentials(power, m, y, 1, count);
    EACH m[i] = vec_madd(vec_sub(power[i], vec_splat(1)), power[i], m[i]);
    EACH y[i] = vec_mul(m[i], vec_add(m[i], vec_splat(2)));
    EACH y[i] = vec_if_less(vec_splat(-0x1p-24f), minus_abs(x[i]), x[i], y[i]);
}

INLINE void sigmoids(vec y[], const vec x[], int count) {
    vec power[BATCH], sum[BATCH];
    exponentials(power, sum, x, -1, count);
    EACH sum[i] = mantissa(sum[i], -1);
    EACH sum[i] = vec_madd(vec_splat(1), power[i], sum[i]);
    EACH y[i] = vec_estimate_reciprocal(sum[i]);
    UNROLL
    for (int round = 0; round < RECIPROCAL_ROUNDS; round++)
        EACH y[i] = vec_refine_reciprocal(y[i], sum[i]);
}

// tanh|x| = -m / (m + 2), where m = exp(-2|x|) - 1 stays accurate near 0.
INLINE void hyperbolic_tangents(vec y[], const vec x[], int count) {
    vec power[BATCH], m[BATCH];
    EACH y[i] = minus_abs(vec_add(x[i], x[i]));
    exponentials(power, m, y, 1, count);
    EACH m[i] = vec_madd(vec_sub(power[i], vec_splat(1)), power[i], m[i]);
    EACH y[i] = vec_div(m[i], vec_add(m[i], vec_splat(2)));
    EACH y[i] = (vec)(((vec_bits)y[i] & (lane_bits)~SIGN_BIT) | ((vec_bits)x[i] & SIGN_BIT));
}

// With x = 2^n (1 + f), 1 + f between sqrt(1/2) and sqrt(2), and s = f / (2 + f):
// log(1 + f) = 2 atanh(s) = f - s (f - 2s^2/3 - 2s^4/5 - ...).
#ifdef ELEMENT_float32
INLINE vec logarithm(vec x) {
    static const float series[] = {2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f};
    const uint32_t one = 0x3f800000, root_half = 0x3f3504f3;
    vec zero = vec_splat(0), smallest_normal = vec_splat(0x1p-126f);
    // A subnormal times 2^126, from its bits: armv7's vector arithmetic would take it for 0.
    vec lifted = vec_sub((vec)(((vec_bits)x & ~SIGN_BIT) | one), vec_splat(1));
    lifted = (vec)((vec_bits)lifted | ((vec_bits)x & SIGN_BIT));
    vec offset = vec_if_less(x, smallest_normal, vec_splat(ROUNDER + 127 + 126), vec_splat(ROUNDER + 127));
    x = vec_if_less(vec_sub(zero, smallest_normal), minus_abs(x), lifted, x);
    vec_bits bits = (vec_bits)x + (one - root_half);
    vec n = vec_sub((vec)((bits >> 23) | (vec_bits)vec_splat(ROUNDER)), offset);
    vec f = vec_sub((vec)((bits & 0x7fffff) + root_half), vec_splat(1));
    vec s = vec_div(f, vec_add(f, vec_splat(2))), square = vec_mul(s, s);
    vec y = vec_msub(f, s, vec_msub(f, square, polynomial(square, series, 4)));
    y = vec_madd(vec_madd(y, n, vec_splat(LN2_LOW)), n, vec_splat(LN2_HIGH));
    y = vec_if_less(zero, x, y, vec_if_less(x, zero, vec_splat(NAN), vec_splat(-INFINITY)));
    return vec_if_less(x, vec_splat(INFINITY), y, x);
}

// log(u), plus what was lost in rounding u = 1 + x. That is nothing to speak of where u is 0 or large.
INLINE vec logarithm_of_one_plus(vec x) {
    vec one = vec_splat(1), u = vec_add(x, one), near = vec_clamp(x, vec_splat(-0.5f), vec_splat(0x1p24f));
    vec rounded = vec_add(near, one), lost = vec_div(vec_sub(near, vec_sub(rounded, one)), rounded);
    return vec_if_equal(u, one, x, vec_add(logarithm(u), lost));
}
#endif

INLINE void hard_sigmoids(vec y[], const vec x[], int count) {
    EACH y[i] = vec_add(x[i], vec_splat(3));
    EACH y[i] = vec_clamp(y[i], vec_splat(0), vec_splat(6));
    EACH y[i] = vec_mul(y[i], vec_splat(1 / 6.f));
}

// 1 - erf|x|, to 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
INLINE void error_tails(vec y[], const vec x[], int count) {
    static const float series[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    vec t[BATCH], power[BATCH], rest[BATCH];
    EACH t[i] = at_least(minus_abs(x[i]), -10);
    EACH y[i] = vec_mul(t[i], t[i]);
    EACH t[i] = vec_div(vec_splat(1), vec_msub(vec_splat(1), t[i], vec_splat(0.3275911f)));
    exponentials(power, rest, y, -1, count);
    EACH power[i] = vec_mul(vec_mul(power[i], mantissa(rest[i], -1)), t[i]);
    EACH y[i] = vec_splat(series[0]);
    UNROLL
    for (int term = 1; term < 5; term++)
        EACH y[i] = vec_madd(vec_splat(series[term]), y[i], t[i]);
    EACH y[i] = vec_mul(y[i], power[i]);
}

// Near 0 the tail would cancel, so Taylor's series takes over.
INLINE vec error_function(vec x, vec tail) {
    static const float series[] = {M_2_SQRTPI / 216, -M_2_SQRTPI / 42, M_2_SQRTPI / 10, -M_2_SQRTPI / 3,
                                   M_2_SQRTPI};
    vec far = (vec)((vec_bits)vec_sub(vec_splat(1), tail) | ((vec_bits)x & SIGN_BIT));
    return vec_if_less(vec_splat(-0.4f), minus_abs(x), vec_mul(x, polynomial(vec_mul(x, x), series, 5)), far);
}

// max(x, 0) + t P(t), where t = -|x| and P is the normal distribution. log P is nearly a parabola, so a
// short series gives it with no division. Both series are minimax fits, and in float32 good to 1e-7.
INLINE void gelus(vec y[], const vec x[], int count) {
#ifdef ELEMENT_float32 // log2(2 P(t)) / t, and (2^r - 1) / r for |r| <= 1/2
    static const float logs[] = {-8.49678429e-07f, -1.51250051e-05f, -7.05971615e-05f, 0.000411437592f,
                                 0.00740696443f,   0.052715756f,     -0.45914501f,     1.15111101f};
    static const float powers[] = {0.00132647576f, 0.00967153069f, 0.0555073395f, 0.240222424f, 0.693147004f};
#else
    static const float logs[] = {0.000502871757f, 0.00730068423f, 0.052388072f, -0.459368169f, 1.15107012f};
    static const float powers[] = {0.0550082438f, 0.242211655f, 0.693283081f};
#endif
    const vec rounder = vec_splat(ROUNDER + EXPONENT_BIAS - 1);
    vec t[BATCH] = {0}, r[BATCH] = {0}, power[BATCH];
    EACH t[i] = at_least(minus_abs(x[i]), -14); // P is 0 by then
    polynomials(r, t, logs, sizeof logs / sizeof *logs, count);
    EACH r[i] = at_least(vec_mul(r[i], t[i]), 1 - EXPONENT_BIAS);
    EACH power[i] = vec_add(r[i], rounder);
    EACH r[i] = vec_sub(r[i], vec_sub(power[i], rounder));
    EACH t[i] = vec_mul(t[i], (vec)((vec_bits)power[i] << MANTISSA_BITS));
    polynomials(power, r, powers, sizeof powers / sizeof *powers, count);
    EACH t[i] = vec_madd(t[i], vec_mul(t[i], r[i]), power[i]);
    EACH y[i] = vec_add(at_least(x[i], 0), t[i]);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
INLINE void tanh_distributions(vec y[], const vec x[], int count) {
    const float slope = M_2_SQRTPI * M_SQRT2;
    vec u[BATCH] = {0};
    EACH u[i] = vec_mul(x[i], vec_madd(vec_splat(slope), vec_mul(x[i], x[i]), vec_splat(slope * 0.044715f)));
    sigmoids(y, u, count);
}

// x times its gate y. The floor keeps -inf from meeting a factor of 0.
INLINE void gate(vec y[], const vec x[], int count) {
    EACH y[i] = vec_mul(y[i], at_least(x[i], -EXP_CEILING));
}

#ifdef ELEMENT_float32
enum { FAR_ANGLE = 8192 }; // up to here, the products that reduce an angle are exact

// The C library reduces the far angles.
__attribute__((noinline, unused)) static vec with_far_sines(vec y, vec x, bool is_cosine) {
    for (int i = 0; i < LANES; i++)
        if (fabsf(x[i]) > FAR_ANGLE)
            y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

// Both are Taylor's series of a sine, after taking away an even or an odd number of quarter turns.
INLINE void sines(vec y[], const vec x[], bool is_cosine, int count) {
    static const float quarter_turn[] = {0x1.92p0f, 0x1.fb4p-12f, 0x1.444p-24f, 0x1.68c234p-39f};
    static const float series[] = {
        1 / 6227020800.f, -1 / 39916800.f, 1 / 362880.f, -1 / 5040.f, 1 / 120.f, -1 / 6.f, 1};
    vec halves[BATCH], quarters[BATCH], far = vec_splat(0);
    EACH halves[i] = vec_madd(vec_splat(is_cosine ? 0.5f : 0), x[i], vec_splat(M_1_PI));
    EACH halves[i] = vec_add(halves[i], vec_splat(ROUNDER));
    EACH quarters[i] = vec_madd(vec_splat(-is_cosine), vec_sub(halves[i], vec_splat(ROUNDER)), vec_splat(2));
    EACH y[i] = x[i];
    UNROLL
    for (int part = 0; part < 4; part++)
        EACH y[i] = vec_msub(y[i], quarters[i], vec_splat(quarter_turn[part]));
    EACH y[i] = vec_mul(y[i], polynomial(vec_mul(y[i], y[i]), series, 7));
    EACH y[i] = vec_clamp((vec)((vec_bits)y[i] ^ (vec_bits)halves[i] << 31), vec_splat(-1), vec_splat(1));
    EACH far = vec_if_less(minus_abs(x[i]), vec_splat(-FAR_ANGLE), vec_splat(1), far);
    if (vec_sum(far) > 0)
        EACH y[i] = with_far_sines(y[i], x[i], is_cosine);
}
#endif

INLINE void evaluate(enum curve curve, vec y[], const vec x[], const vec slopes[], int count) {
    switch (curve) {
    case SIGMOID: sigmoids(y, x, count); break;
    case TANH: hyperbolic_tangents(y, x, count); break;
#ifdef ELEMENT_float32 // float16 lacks the range
    case LOG: EACH y[i] = logarithm(x[i]); break;
    case EXP: powers_of_e(y, x, count); break;
    case SIN: sines(y, x, false, count); break;
    case COS: sines(y, x, true, count); break;
    case EXPM1: powers_of_e_less_one(y, x, count); break;
    case LOG1P: EACH y[i] = logarithm_of_one_plus(x[i]); break;
#endif
    case SILU: sigmoids(y, x, count), gate(y, x, count); break;
    case HARDSIGMOID: hard_sigmoids(y, x, count); break;
    case HARDSWISH: hard_sigmoids(y, x, count), gate(y, x, count); break;
    case GELU: gelus(y, x, count); break;
    case GELU_TANH: tanh_distributions(y, x, count), gate(y, x, count); break;
    case ERF:
        error_tails(y, x, count);
        EACH y[i] = error_function(x[i], y[i]);
        break;
    case PRELU: EACH y[i] = vec_if_less(x[i], vec_splat(0), vec_mul(x[i], slopes[i]), x[i]); break;
    default: EACH y[i] = vec_splat(NAN); // not built for this element type
    }
}
