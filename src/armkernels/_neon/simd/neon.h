// NEON in float32, for aarch64 (ARMv8.0) and armv7. vector.h states the contract.
#pragma once

#include "neon_quads.h"

typedef float32x4_t vec;
typedef float32x4_t factors;

INLINE vec vec_load(const float *p) { return vld1q_f32(p); }
INLINE void vec_store(float *p, vec v) { vst1q_f32(p, v); }
INLINE vec vec_splat(float x) { return vdupq_n_f32(x); }
INLINE vec vec_add(vec a, vec b) { return vaddq_f32(a, b); }
INLINE vec vec_sub(vec a, vec b) { return vsubq_f32(a, b); }
INLINE vec vec_mul(vec a, vec b) { return vmulq_f32(a, b); }
INLINE vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec vec_clamp(vec x, vec low, vec high) { return vminq_f32(vmaxq_f32(x, low), high); }
INLINE factors factors_load(const float *p) { return vld1q_f32(p); }

// The estimate has 8 bits, and each round doubles them. That is several times faster than dividing.
#define RECIPROCAL_ROUNDS 2
INLINE vec vec_estimate_reciprocal(vec x) { return vrecpeq_f32(x); }
INLINE vec vec_refine_reciprocal(vec estimate, vec x) {
    return vmulq_f32(estimate, vrecpsq_f32(x, estimate));
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f32(vcltq_f32(a, b), then, otherwise);
}

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    return vbslq_f32(vceqq_f32(a, b), then, otherwise);
}

INLINE vec vec_load_part(const float *p, ptrdiff_t n) {
    float32x2_t zero = vdup_n_f32(0), last = n & 1 ? vld1_lane_f32(p + n - 1, zero, 0) : zero;
    return n & 2 ? vcombine_f32(vld1_f32(p), last) : vcombine_f32(last, zero);
}

INLINE void vec_store_part(float *p, vec v, ptrdiff_t n) {
    if (n & 2)
        vst1_f32(p, vget_low_f32(v));
    if (n & 1)
        vst1_lane_f32(p + n - 1, n & 2 ? vget_high_f32(v) : vget_low_f32(v), 0);
}

INLINE void vecs_split(vec out[2], const float *p) {
    float32x4x2_t streams = vld2q_f32(p);
    out[0] = streams.val[0], out[1] = streams.val[1];
}

INLINE float vec_sum(vec v) {
    float32x2_t halves = vadd_f32(vget_low_f32(v), vget_high_f32(v));
    return vget_lane_f32(vpadd_f32(halves, halves), 0);
}

INLINE void vecs_from_bytes(vec out[], const uint8_t *p) {
    uint8x16_t bytes = vld1q_u8(p);
    uint16x8_t low = vmovl_u8(vget_low_u8(bytes)), high = vmovl_u8(vget_high_u8(bytes));
    out[0] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(low)));
    out[1] = vcvtq_f32_u32(vmovl_u16(vget_high_u16(low)));
    out[2] = vcvtq_f32_u32(vmovl_u16(vget_low_u16(high)));
    out[3] = vcvtq_f32_u32(vmovl_u16(vget_high_u16(high)));
}

// Converting from fixed point saves the shifts.
INLINE void vecs_from_pixels(vec out[3], const uint8_t *p) {
    uint32x4_t pixels = vreinterpretq_u32_u8(vld1q_u8(p));
    out[0] = vcvtq_f32_u32(vandq_u32(pixels, vdupq_n_u32(0xff)));
    out[1] = vcvtq_n_f32_u32(vandq_u32(pixels, vdupq_n_u32(0xff00)), 8);
    out[2] = vcvtq_n_f32_u32(vandq_u32(pixels, vdupq_n_u32(0xff0000)), 16);
}

INLINE void vecs_store_pixels(float *p, const vec in[3]) {
    vst3q_f32(p, ((float32x4x3_t){{in[0], in[1], in[2]}}));
}

#ifdef __aarch64__

// 20 accumulators, 5 rows of factors and 4 vectors of a panel take 29 of the 32 registers, and a
// panel's row is one cache line.
enum { LANES = 4, REGISTERS = 32, SUM_ROWS = 5, PANEL_VECTORS = 4 };

INLINE vec vec_madd(vec sum, vec a, vec b) { return vfmaq_f32(sum, a, b); }
INLINE vec vec_msub(vec sum, vec a, vec b) { return vfmsq_f32(sum, a, b); }
INLINE vec vec_div(vec a, vec b) { return vdivq_f32(a, b); }

// This is vfmaq_f32 or vfmaq_laneq_f32, with the sum tied to its register. From the intrinsics,
// GCC 12 moves sums between registers in the inner loops, at a cost of up to 10%.
#define FMLA(lanes) __asm__("fmla %0.4s, %1.4s, %2." lanes : "+w"(sum) : "w"(a), "w"(b))
#define TIES_SUMS

INLINE vec vec_accumulate(vec sum, vec a, vec b) {
    FMLA("4s");
    return sum;
}

INLINE vec vec_madd_factor(vec sum, vec a, factors b, int i) {
    switch (i) {
    case 0: FMLA("s[0]"); break;
    case 1: FMLA("s[1]"); break;
    case 2: FMLA("s[2]"); break;
    default: FMLA("s[3]");
    }
    return sum;
}

#else

// 8 accumulators, 4 rows of factors and 2 vectors of a panel take 14 of the 16 registers.
enum { LANES = 4, REGISTERS = 16, SUM_ROWS = 4, PANEL_VECTORS = 2 };

// Cortex-A8 and A9 have no fused multiply-add.
INLINE vec vec_madd(vec sum, vec a, vec b) { return vmlaq_f32(sum, a, b); }
INLINE vec vec_msub(vec sum, vec a, vec b) { return vmlsq_f32(sum, a, b); }

// There is no division either: refine the reciprocal's 8-bit estimate, then the quotient.
INLINE vec vec_div(vec a, vec b) {
    vec reciprocal = vrecpeq_f32(b);
    reciprocal = vmulq_f32(reciprocal, vrecpsq_f32(b, reciprocal));
    vec quotient = vmulq_f32(a, reciprocal);
    // Scaled up, so that the remainder of a tiny quotient is not flushed to zero.
    vec remainder = vmlsq_f32(vmulq_n_f32(a, 0x1p32f), vmulq_n_f32(quotient, 0x1p32f), b);
    return vmulq_n_f32(vmlaq_f32(vmulq_n_f32(quotient, 0x1p32f), remainder, reciprocal), 0x1p-32f);
}

#define FLUSHES_SUBNORMALS

// A subnormal's bits are the integer that counts its steps of 2^-149.
INLINE vec vec_mul_gradually(vec a, vec b) {
    vec steps = vmulq_f32(vmulq_n_f32(a, 0x1p75f), vmulq_n_f32(b, 0x1p74f));
    vec subnormal = vreinterpretq_f32_u32(vcvtq_u32_f32(vaddq_f32(steps, vec_splat(0.5f))));
    return vec_if_less(steps, vec_splat(0x1p23f), subnormal, vmulq_f32(a, b));
}

// NEON raises FPSCR's flags for a subnormal input and for an underflow.
INLINE bool subnormals_were_flushed(void) {
    const uint32_t flags = 1 << 7 | 1 << 3;
    uint32_t status;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(status) : : "memory");
    if (status & flags)
        __asm__ volatile("vmsr fpscr, %0" : : "r"(status & ~flags) : "memory");
    return status & flags;
}

INLINE vec vec_madd_factor(vec sum, vec v, factors f, int i) {
    switch (i) { // Clang wants a literal lane
    case 0: return vmlaq_lane_f32(sum, v, vget_low_f32(f), 0);
    case 1: return vmlaq_lane_f32(sum, v, vget_low_f32(f), 1);
    case 2: return vmlaq_lane_f32(sum, v, vget_high_f32(f), 0);
    default: return vmlaq_lane_f32(sum, v, vget_high_f32(f), 1);
    }
}

#endif
