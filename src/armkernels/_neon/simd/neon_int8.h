// NEON for int8: with `sdot` where the build enables it, and otherwise with widening multiplies.
// vector.h states the contract.
#pragma once

#include "neon_quads.h"

typedef int32x4_t vec;
typedef float32x4_t reals;
typedef int8x8_t octet;

INLINE vec vec_load(const lane *p) { return (vec)quad_load(p); }
INLINE void vec_store(lane *p, vec v) { quad_store(p, (quad)v); }
INLINE vec vec_load_part(const lane *p, ptrdiff_t n) { return (vec)quad_load_part(p, 4 * n, 4); }
INLINE void vec_store_part(lane *p, vec v, ptrdiff_t n) { quad_store_part(p, (quad)v, 4 * n, 4); }
INLINE vec vec_splat(lane x) { return vdupq_n_s32(x); }
INLINE vec vec_add(vec a, vec b) { return vaddq_s32(a, b); }
INLINE reals vec_to_reals(vec v) { return vcvtq_f32_s32(v); }

INLINE reals reals_load(const float *p) { return vld1q_f32(p); }
INLINE void reals_store(float *p, reals x) { vst1q_f32(p, x); }
INLINE reals reals_splat(float x) { return vdupq_n_f32(x); }
INLINE reals reals_add(reals a, reals b) { return vaddq_f32(a, b); }
INLINE reals reals_mul(reals a, reals b) { return vmulq_f32(a, b); }

INLINE octet octet_load(const element *p) { return vld1_s8(p); }

INLINE void octet_store(element *p, octet x, ptrdiff_t n) {
    if (n >= 8)
        vst1_s8(p, x);
    else
        quad_store_part(p, (quad)vcombine_s8(x, x), n, 1);
}

INLINE void octet_store_halves(element *first, element *second, octet x) {
    uint32_t halves[] = {vget_lane_u32((uint32x2_t)x, 0), vget_lane_u32((uint32x2_t)x, 1)};
    memcpy(first, halves, 4), memcpy(second, halves + 1, 4);
}

INLINE octet octet_clamp(octet x, element low, element high) {
    return vmin_s8(vmax_s8(x, vdup_n_s8(low)), vdup_n_s8(high));
}

INLINE void octet_centre(vec out[2], const element *p, element zero) {
    int16x8_t x = vsubl_s8(vld1_s8(p), vdup_n_s8(zero));
    out[0] = vmovl_s16(vget_low_s16(x)), out[1] = vmovl_s16(vget_high_s16(x));
}

typedef int16x4_t short_factors;

INLINE vec vec_load_shorts(const element *p) { return (vec)vmovl_s8(vld1_s8(p)); }

INLINE short_factors short_factors_load(const element *p, int count) {
    return count == 1 ? vld1_dup_s16((const int16_t *)p) : (int16x4_t)vld1_s8(p);
}

INLINE quad quad_max(quad a, quad b) { return (quad)vmaxq_s8((int8x16_t)a, (int8x16_t)b); }
INLINE int8x8_t low_bytes(quad q) { return vget_low_s8((int8x16_t)q); }
INLINE int8x8_t high_bytes(quad q) { return vget_high_s8((int8x16_t)q); }

#ifdef __aarch64__

// Compilers would load and then duplicate, which takes an in-order core twice as long.
INLINE quad unit_load(const element *p) {
    quad q;
    __asm__("ld1r {%0.4s}, %1" : "=w"(q) : "Q"(*(const char (*)[DEPTH_UNIT])p));
    return q;
}

// Dividing takes over 20 cycles. One fused correction of a product with the reciprocal rounds the same.
INLINE reals reals_steps(reals x, reals step, reals reciprocal) {
    reals most = vmulq_n_f32(step, 512); // an infinity would spoil the correction
    x = vminq_f32(vmaxq_f32(x, vnegq_f32(most)), most);
    reals guess = vmulq_f32(x, reciprocal);
    return vfmaq_f32(guess, vfmsq_f32(x, guess, step), reciprocal);
}

INLINE int16x8_t saturated(vec a, vec b) { return vqmovn_high_s32(vqmovn_s32(a), b); }
INLINE int16x8_t high_products(quad a, quad b) { return vmull_high_s8((int8x16_t)a, (int8x16_t)b); }
INLINE int16x8_t add_high_products(int16x8_t sum, quad a, quad b) {
    return vmlal_high_s8(sum, (int8x16_t)a, (int8x16_t)b);
}
INLINE vec add_high_shorts(vec sum, int16x8_t x) { return vaddw_high_s16(sum, x); }
INLINE vec add_pairs(vec a, vec b) { return vpaddq_s32(a, b); }

// The sums are tied to their registers, as in neon.h. Clang takes only whole registers for "x".
#define MADD_SHORTS(i)                                                                                       \
    __asm__("smlal %0.4s, %2.4h, %3.h[" #i "]\n\tsmlal2 %1.4s, %2.8h, %3.h[" #i "]"                          \
            : "+&w"(sums[0]), "+w"(sums[1])                                                                  \
            : "w"(shorts), "x"(vcombine_s16(factors, vdup_n_s16(0))))

// The table stays in 16 registers.
typedef struct {
    uint8x16x4_t quarters[4];
} lookup;

INLINE lookup lookup_load(const uint8_t *table) {
    return (lookup){
        {vld1q_u8_x4(table), vld1q_u8_x4(table + 64), vld1q_u8_x4(table + 128), vld1q_u8_x4(table + 192)}};
}

// In place, for up to four quads in step. Each quarter gives zero for the other quarters' bytes.
INLINE void quads_look_up(const lookup *table, quad x[], int count) {
    quad found[4], part[4];
    UNROLL
    for (int quarter = 0; quarter < 4; quarter++) {
        UNROLL
        for (int i = 0; i < count; i++)
            part[i] = vqtbl4q_u8(table->quarters[quarter], x[i]);
        UNROLL
        for (int i = 0; i < count; i++) {
            x[i] = vsubq_u8(x[i], vdupq_n_u8(64));
            found[i] = quarter ? vorrq_u8(found[i], part[i]) : part[i];
        }
    }
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = found[i];
}

#define LOOKS_UP_QUADS

#else

INLINE quad unit_load(const element *p) {
    uint32_t unit;
    memcpy(&unit, p, sizeof unit);
    return (quad)vdupq_n_u32(unit);
}

INLINE reals reals_steps(reals x, reals step, reals reciprocal) { return (void)reciprocal, x / step; }

INLINE int16x8_t saturated(vec a, vec b) { return vcombine_s16(vqmovn_s32(a), vqmovn_s32(b)); }
INLINE int16x8_t high_products(quad a, quad b) { return vmull_s8(high_bytes(a), high_bytes(b)); }
INLINE int16x8_t add_high_products(int16x8_t sum, quad a, quad b) {
    return vmlal_s8(sum, high_bytes(a), high_bytes(b));
}
INLINE vec add_high_shorts(vec sum, int16x8_t x) { return vaddw_s16(sum, vget_high_s16(x)); }
INLINE vec add_pairs(vec a, vec b) {
    return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)),
                        vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

#define MADD_SHORTS(i)                                                                                       \
    sums[0] = vmlal_lane_s16(sums[0], vget_low_s16((int16x8_t)shorts), factors, i),                          \
    sums[1] = vmlal_lane_s16(sums[1], vget_high_s16((int16x8_t)shorts), factors, i)

#endif

INLINE void vecs_madd_shorts(vec sums[2], vec shorts, short_factors factors, int i) {
    switch (i) {
    case 0: MADD_SHORTS(0); break;
    case 1: MADD_SHORTS(1); break;
    case 2: MADD_SHORTS(2); break;
    default: MADD_SHORTS(3);
    }
}

#if defined(__aarch64__) && !defined(__ARM_FEATURE_DOTPROD)

INLINE octet octet_round(reals a, reals b, element zero) {
    return vqmovn_s16(vqaddq_s16(saturated(vcvtnq_s32_f32(a), vcvtnq_s32_f32(b)), vdupq_n_s16(zero)));
}

#else // armv7 has no such conversion, and a Cortex-A76 takes as long for it as for four additions

// Adding 1.5 * 2^23 leaves the nearest integer in the low bits; what is too large stays too large.
INLINE vec nearest(reals x, element zero) {
    return vqsubq_s32((vec)vaddq_f32(x, vdupq_n_f32(0x1.8p23f)), vdupq_n_s32(0x4b400000 - zero));
}

INLINE octet octet_round(reals a, reals b, element zero) {
    return vqmovn_s16(saturated(nearest(a, zero), nearest(b, zero)));
}

#endif

INLINE void add_shorts(vec sums[4], int16x8_t low, int16x8_t high) {
    sums[0] = vaddw_s16(sums[0], vget_low_s16(low)), sums[1] = add_high_shorts(sums[1], low);
    sums[2] = vaddw_s16(sums[2], vget_low_s16(high)), sums[3] = add_high_shorts(sums[3], high);
}

INLINE void vecs_madd_bytes(vec sums[4], quad a, quad b) {
    add_shorts(sums, vmull_s8(low_bytes(a), low_bytes(b)), high_products(a, b));
}

// Two products share 16 bits, which overflows only if all four factors are -128. They are taken in two
// stages, so that those of a whole row can be on their way at once.
typedef struct {
    int16x8_t halves[2];
} dot_products;

INLINE dot_products dot_products_of(quad a, quad b) {
    return (dot_products){{vmull_s8(low_bytes(a), low_bytes(b)), high_products(a, b)}};
}

INLINE dot_products dot_products_add(dot_products p, quad a, quad b) {
    return (dot_products){
        {vmlal_s8(p.halves[0], low_bytes(a), low_bytes(b)), add_high_products(p.halves[1], a, b)}};
}

INLINE void vecs_madd_two(vec sums[4], const quad a[2], const quad b[2]) {
    dot_products p = dot_products_add(dot_products_of(a[0], b[0]), a[1], b[1]);
    add_shorts(sums, p.halves[0], p.halves[1]);
}

#ifdef __ARM_FEATURE_DOTPROD

// As in float32: 20 accumulators, 5 rows of factors and 4 vectors of a panel.
enum { LANES = 4, REGISTERS = 32, SUM_ROWS = 5, PANEL_VECTORS = 4, DOT_UNITS = 4, DOTS_NEED_CARE = false };

typedef vec dots;

INLINE dots dots_from(vec start) { return start; }
INLINE vec dots_total(dots d) { return d; }

// The sum is tied to its register, as in neon.h.
#define SDOT(lanes) __asm__("sdot %0.4s, %1.16b, %2." lanes : "+w"(sum) : "w"(b), "w"(a))

INLINE dots dots_add(dots sum, quad a, quad b) {
    SDOT("16b");
    return sum;
}

INLINE dots dots_add_unit(dots sum, quad a, quad b, int i) {
    switch (i) {
    case 0: SDOT("4b[0]"); break;
    case 1: SDOT("4b[1]"); break;
    case 2: SDOT("4b[2]"); break;
    default: SDOT("4b[3]");
    }
    return sum;
}

#define DOTS_BY_LANE

// Each lane has one channel's three rows, and a zero.
typedef struct {
    quad halves[2];
} triple;

INLINE triple triple_of(const octet rows[3]) {
    uint16x8_t upper, lower = vmovl_u8((uint8x8_t)rows[2]);
    __asm__("zip1 %0.16b, %1.16b, %2.16b"
            : "=w"(upper)
            : "w"(rows[0]), "w"(rows[1])); // needs no upper halves
    return (triple){{(quad)vzip1q_u16(upper, lower), (quad)vzip2q_u16(upper, lower)}};
}

INLINE void vecs_madd_triples(vec sums[2], const triple x[3], const triple w[3]) {
    UNROLL
    for (int i = 0; i < 6; i++)
        sums[i % 2] =
            vdotq_s32(sums[i % 2], (int8x16_t)x[i / 2].halves[i % 2], (int8x16_t)w[i / 2].halves[i % 2]);
}

#define HAS_TRIPLES

#else

// Each vector of sums takes two registers, of two columns each. With the four vectors of B, two of A
// and the products, 5 rows take 30 of aarch64's 32 registers, and 2 rows all of armv7's 16.
#ifdef __aarch64__
enum { LANES = 4, REGISTERS = 32, SUM_ROWS = 5, PANEL_VECTORS = 2, DOT_UNITS = 2, DOTS_NEED_CARE = true };
#else
enum { LANES = 4, REGISTERS = 16, SUM_ROWS = 2, PANEL_VECTORS = 2, DOT_UNITS = 2, DOTS_NEED_CARE = true };
#endif
#define UNIT_COST 2

typedef struct {
    vec low, high;
} dots;

INLINE dots dots_from(vec start) {
    int32x4x2_t spread = vzipq_s32(start, vdupq_n_s32(0));
    return (dots){spread.val[0], spread.val[1]};
}

INLINE vec dots_total(dots d) { return add_pairs(d.low, d.high); }

INLINE vec add_short_pairs(vec sum, int16x8_t products) {
#ifdef __aarch64__
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products));
#else
    __asm__("vpadal.s16 %q0, %q1" : "+w"(sum) : "w"(products));
#endif
    return sum;
}

INLINE dots dots_add(dots sum, quad a, quad b) {
    int16x8_t low = vmull_s8(low_bytes(a), low_bytes(b)), high = high_products(a, b);
    return (dots){add_short_pairs(sum.low, low), add_short_pairs(sum.high, high)};
}

INLINE dots dots_add_products(dots sum, dot_products p) {
    return (dots){add_short_pairs(sum.low, p.halves[0]), add_short_pairs(sum.high, p.halves[1])};
}

INLINE dots dots_add_two(dots sum, const quad a[2], quad b0, quad b1) {
    return dots_add_products(sum, dot_products_add(dot_products_of(a[0], b0), a[1], b1));
}

#ifdef __aarch64__ // which has the registers for that
#define DOTS_IN_STAGES
#define HAS_TRIPLES

typedef struct {
    octet rows[3];
} triple;

INLINE triple triple_of(const octet rows[3]) { return (triple){{rows[0], rows[1], rows[2]}}; }

INLINE void vecs_madd_triples(vec sums[2], const triple x[3], const triple w[3]) {
    int16x8_t products[5];
    UNROLL
    for (int i = 0; i < 9; i++) {
        octet a = x[i / 3].rows[i % 3], b = w[i / 3].rows[i % 3];
        products[i % 5] = i < 5 ? vmull_s8(a, b) : vmlal_s8(products[i % 5], a, b);
    }
    keep_order();
    UNROLL
    for (int i = 4; i < 9; i++) {
        sums[0] = vaddw_s16(sums[0], vget_low_s16(products[i % 5]));
        sums[1] = add_high_shorts(sums[1], products[i % 5]);
    }
}
#endif

#endif
