// NEON in half precision, for ARMv8.2. vector.h states the contract.
#pragma once

#include "neon_quads.h"

// As in float32: 20 accumulators, 5 rows of factors and 4 vectors of a panel.
enum { LANES = 8, REGISTERS = 32, SUM_ROWS = 5, PANEL_VECTORS = 4, WIDE_LANES = 4 };

typedef float16x8_t vec, factors;
typedef float32x4_t wide;

INLINE vec vec_load(const lane *p) { return vld1q_f16(p); }
INLINE void vec_store(lane *p, vec v) { vst1q_f16(p, v); }
INLINE vec vec_splat(lane x) { return vdupq_n_f16(x); }
INLINE vec vec_add(vec a, vec b) { return vaddq_f16(a, b); }
INLINE vec vec_sub(vec a, vec b) { return vsubq_f16(a, b); }
INLINE vec vec_mul(vec a, vec b) { return vmulq_f16(a, b); }
INLINE vec vec_div(vec a, vec b) { return vdivq_f16(a, b); }
INLINE vec vec_madd(vec sum, vec a, vec b) { return vfmaq_f16(sum, a, b); }
INLINE vec vec_msub(vec sum, vec a, vec b) { return vfmsq_f16(sum, a, b); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f16(a, b); }
INLINE vec vec_clamp(vec x, vec low, vec high) { return vminq_f16(vmaxq_f16(x, low), high); }
INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f16(vcltq_f16(a, b), then, otherwise);
}
INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f16(vceqq_f16(a, b), then, otherwise);
}
INLINE bool vec_has_nan(vec v) { return vminvq_u16(vceqq_f16(v, v)) == 0; }
INLINE factors factors_load(const element *p) { return vld1q_f16(p); }

#define RECIPROCAL_ROUNDS 1
INLINE vec vec_estimate_reciprocal(vec x) { return vrecpeq_f16(x); }
INLINE vec vec_refine_reciprocal(vec estimate, vec x) {
    return vmulq_f16(estimate, vrecpsq_f16(x, estimate));
}

INLINE vec vec_load_part(const lane *p, ptrdiff_t n) { return (vec)quad_load_part(p, n * SIZE, SIZE); }
INLINE void vec_store_part(lane *p, vec v, ptrdiff_t n) { quad_store_part(p, (quad)v, n * SIZE, SIZE); }

INLINE void vecs_split(vec out[2], const lane *p) {
    float16x8x2_t streams = vld2q_f16(p);
    out[0] = streams.val[0], out[1] = streams.val[1];
}

// The sum is tied to its register, as in neon.h. A half's lane must come from the first 16 registers: "x".
#define TIES_SUMS
INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    __asm__("fmla %0.8h, %1.8h, %2.8h" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

#define FMLA(i) __asm__("fmla %0.8h, %1.8h, %2.h[" #i "]" : "+w"(sum) : "w"(a), "x"(b))

INLINE vec vec_madd_factor(vec sum, vec a, factors b, int i) {
    switch (i) {
    case 0: FMLA(0); break;
    case 1: FMLA(1); break;
    case 2: FMLA(2); break;
    case 3: FMLA(3); break;
    case 4: FMLA(4); break;
    case 5: FMLA(5); break;
    case 6: FMLA(6); break;
    default: FMLA(7);
    }
    return sum;
}

INLINE void vec_widen(wide out[2], vec v) {
    out[0] = vcvt_f32_f16(vget_low_f16(v)), out[1] = vcvt_high_f32_f16(v);
}
INLINE vec vec_narrow(const wide in[2]) { return vcvt_high_f16_f32(vcvt_f16_f32(in[0]), in[1]); }

INLINE wide wide_load(const element *p, ptrdiff_t n) {
    return vcvt_f32_f16(n >= WIDE_LANES ? vld1_f16(p) : vget_low_f16(vec_load_part(p, n)));
}

INLINE wide wide_load_floats(const float *p) { return vld1q_f32(p); }
INLINE void wide_store(float *p, wide w) { vst1q_f32(p, w); }
INLINE wide wide_zero(void) { return vdupq_n_f32(0); }
INLINE wide wide_add(wide a, wide b) { return vaddq_f32(a, b); }
INLINE wide wide_madd(wide sum, wide a, wide b) { return vfmaq_f32(sum, a, b); }
INLINE float wide_sum(wide w) { return vaddvq_f32(w); }

INLINE float vec_total(vec v) {
    wide halves[2];
    vec_widen(halves, v);
    return wide_sum(wide_add(halves[0], halves[1]));
}
