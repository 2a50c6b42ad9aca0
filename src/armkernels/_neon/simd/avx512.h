// AVX-512F. vector.h states the contract.
#pragma once

#include "x86.h"

// 24 accumulators, 4 vectors of a panel and a broadcast factor take 29 of the 32 registers.
enum { LANES = 16, REGISTERS = 32, SUM_ROWS = 6, PANEL_VECTORS = 4 };

typedef __m512 vec;

INLINE vec vec_load(const float *p) { return _mm512_loadu_ps(p); }
INLINE void vec_store(float *p, vec v) { _mm512_storeu_ps(p, v); }
INLINE vec vec_load_part(const float *p, ptrdiff_t n) { return _mm512_maskz_loadu_ps((1u << n) - 1, p); }
INLINE void vec_store_part(float *p, vec v, ptrdiff_t n) { _mm512_mask_storeu_ps(p, (1u << n) - 1, v); }
INLINE vec vec_splat(float x) { return _mm512_set1_ps(x); }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_madd(vec sum, vec a, vec b) { return _mm512_fmadd_ps(a, b, sum); }
INLINE vec vec_msub(vec sum, vec a, vec b) { return _mm512_fnmadd_ps(a, b, sum); }
INLINE vec vec_madd_factor(vec sum, vec v, factors f, int i) { return vec_madd(sum, v, vec_splat(f[i])); }
INLINE float vec_sum(vec v) { return _mm512_reduce_add_ps(v); }

INLINE void vecs_split(vec out[2], const float *p) {
    __m512i evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    __m512i odds = _mm512_add_epi32(evens, _mm512_set1_epi32(1));
    out[0] = _mm512_permutex2var_ps(vec_load(p), evens, vec_load(p + LANES));
    out[1] = _mm512_permutex2var_ps(vec_load(p), odds, vec_load(p + LANES));
}

// x86's min and max return their second operand when either is NaN.
INLINE vec vec_clamp(vec x, vec low, vec high) { return _mm512_min_ps(high, _mm512_max_ps(low, x)); }
INLINE vec vec_max(vec a, vec b) { return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a); }

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), otherwise, then);
}

INLINE void vecs_from_bytes(vec out[], const uint8_t *p) {
    out[0] = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(quad_load(p)));
}

INLINE void vecs_from_pixels(vec out[3], const uint8_t *p) {
    __v16su pixels = (__v16su)_mm512_loadu_si512(p);
    UNROLL
    for (int i = 0; i < 3; i++)
        out[i] = _mm512_cvtepi32_ps((__m512i)(pixels >> 8 * i & 0xff));
}

// A channel's values go to different lanes of the three results, so one permutation serves them all.
INLINE void vecs_store_pixels(float *p, const vec in[3]) {
    vec a =
        _mm512_permutexvar_ps(_mm512_setr_epi32(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5), in[0]);
    vec b =
        _mm512_permutexvar_ps(_mm512_setr_epi32(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10), in[1]);
    vec c =
        _mm512_permutexvar_ps(_mm512_setr_epi32(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15), in[2]);
    vec_store(p, _mm512_mask_blend_ps(0x4924, _mm512_mask_blend_ps(0x2492, a, b), c));
    vec_store(p + LANES, _mm512_mask_blend_ps(0x4924, _mm512_mask_blend_ps(0x2492, b, c), a));
    vec_store(p + 2 * LANES, _mm512_mask_blend_ps(0x4924, _mm512_mask_blend_ps(0x2492, c, a), b));
}
