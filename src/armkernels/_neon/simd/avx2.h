// AVX2 with FMA. vector.h states the contract.
#pragma once

#include "x86.h"

// 12 accumulators, 2 vectors of a panel and a broadcast factor take 15 of the 16 registers.
enum { LANES = 8, REGISTERS = 16, SUM_ROWS = 6, PANEL_VECTORS = 2 };

typedef __m256 vec;

INLINE __m256i first_lanes(ptrdiff_t n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec vec_load(const float *p) { return _mm256_loadu_ps(p); }
INLINE void vec_store(float *p, vec v) { _mm256_storeu_ps(p, v); }
INLINE vec vec_load_part(const float *p, ptrdiff_t n) { return _mm256_maskload_ps(p, first_lanes(n)); }
INLINE void vec_store_part(float *p, vec v, ptrdiff_t n) { _mm256_maskstore_ps(p, first_lanes(n), v); }
INLINE vec vec_splat(float x) { return _mm256_set1_ps(x); }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_madd(vec sum, vec a, vec b) { return _mm256_fmadd_ps(a, b, sum); }
INLINE vec vec_msub(vec sum, vec a, vec b) { return _mm256_fnmadd_ps(a, b, sum); }

// With one register to spare, the sum must keep its own, and the products their order, or GCC spills.
INLINE vec vec_madd_factor(vec sum, vec v, factors f, int i) {
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(v), "x"(vec_splat(f[i])));
    return sum;
}

INLINE void vecs_split(vec out[2], const float *p) {
    vec evens = _mm256_shuffle_ps(vec_load(p), vec_load(p + LANES), _MM_SHUFFLE(2, 0, 2, 0));
    vec odds = _mm256_shuffle_ps(vec_load(p), vec_load(p + LANES), _MM_SHUFFLE(3, 1, 3, 1));
    out[0] = (vec)_mm256_permute4x64_pd((__m256d)evens, _MM_SHUFFLE(3, 1, 2, 0));
    out[1] = (vec)_mm256_permute4x64_pd((__m256d)odds, _MM_SHUFFLE(3, 1, 2, 0));
}

// x86's min and max return their second operand when either is NaN.
INLINE vec vec_clamp(vec x, vec low, vec high) { return _mm256_min_ps(high, _mm256_max_ps(low, x)); }
INLINE vec vec_max(vec a, vec b) {
    return _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps(b, b, _CMP_UNORD_Q));
}

INLINE vec vec_if_less(vec a, vec b, vec then, vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

INLINE vec vec_if_equal(vec a, vec b, vec then, vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_EQ_OQ));
}

INLINE float vec_sum(vec v) {
    __m128 halves = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    return (halves[0] + halves[2]) + (halves[1] + halves[3]);
}

INLINE void vecs_from_bytes(vec out[], const uint8_t *p) {
    out[0] = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p)));
    out[1] = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(p + 8))));
}

INLINE void vecs_from_pixels(vec out[3], const uint8_t *p) {
    __v8su pixels = (__v8su)_mm256_loadu_si256((const void *)p);
    UNROLL
    for (int i = 0; i < 3; i++)
        out[i] = _mm256_cvtepi32_ps((__m256i)(pixels >> 8 * i & 0xff));
}

// A channel's values go to different lanes of the three results, so one permutation serves them all.
INLINE void vecs_store_pixels(float *p, const vec in[3]) {
    vec a = _mm256_permutevar8x32_ps(in[0], _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
    vec b = _mm256_permutevar8x32_ps(in[1], _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
    vec c = _mm256_permutevar8x32_ps(in[2], _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
    vec_store(p, _mm256_blend_ps(_mm256_blend_ps(a, b, 0x92), c, 0x24));
    vec_store(p + LANES, _mm256_blend_ps(_mm256_blend_ps(c, a, 0x92), b, 0x24));
    vec_store(p + 2 * LANES, _mm256_blend_ps(_mm256_blend_ps(b, c, 0x92), a, 0x24));
}
