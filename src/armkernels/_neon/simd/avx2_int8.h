// AVX2 for int8. Vectors have NEON's four lanes, so that weights and windows lie alike; only the running dot
// products are twice as wide. Bytes are widened to shorts, since `vpmaddubsw` would saturate.
// vector.h states the contract.
#pragma once

#include "x86.h"

// 8 accumulators, two units of a panel and two of a row take 14 of the 16 registers.
enum { LANES = 4, REGISTERS = 16, SUM_ROWS = 4, PANEL_VECTORS = 2, DOT_UNITS = 2, DOTS_NEED_CARE = false };

typedef int32_t vec __attribute__((vector_size(16)));
typedef __m128 reals;
typedef __m128i octet, short_factors; // in the low half
typedef __m256i dots;                 // two lanes for each column

INLINE quad first_lanes(ptrdiff_t n) {
    return _mm_cmpgt_epi32(_mm_set1_epi32((int)n), _mm_setr_epi32(0, 1, 2, 3));
}
INLINE quad low_half_load(const void *p) { return _mm_loadl_epi64(p); }
INLINE void quad_store_part(void *p, quad q, ptrdiff_t bytes, int size) { (void)size, memcpy(p, &q, bytes); }

INLINE vec vec_load(const lane *p) { return (vec)quad_load(p); }
INLINE void vec_store(lane *p, vec v) { quad_store(p, (quad)v); }
INLINE vec vec_load_part(const lane *p, ptrdiff_t n) { return (vec)_mm_maskload_epi32(p, first_lanes(n)); }
INLINE void vec_store_part(lane *p, vec v, ptrdiff_t n) { _mm_maskstore_epi32(p, first_lanes(n), (quad)v); }
INLINE vec vec_splat(lane x) { return (vec)_mm_set1_epi32(x); }
INLINE vec vec_add(vec a, vec b) { return (vec)_mm_add_epi32((quad)a, (quad)b); }
INLINE reals vec_to_reals(vec v) { return _mm_cvtepi32_ps((quad)v); }

INLINE reals reals_load(const float *p) { return _mm_loadu_ps(p); }
INLINE void reals_store(float *p, reals x) { _mm_storeu_ps(p, x); }
INLINE reals reals_splat(float x) { return _mm_set1_ps(x); }
INLINE reals reals_add(reals a, reals b) { return a + b; }
INLINE reals reals_mul(reals a, reals b) { return a * b; }
INLINE reals reals_steps(reals x, reals step, reals reciprocal) { return (void)reciprocal, x / step; }

INLINE void octet_store(element *p, octet x, ptrdiff_t n) {
    if (n >= 8)
        _mm_storel_epi64((void *)p, x);
    else
        quad_store_part(p, x, n, 1);
}

INLINE void octet_store_halves(element *first, element *second, octet x) {
    int32_t halves[] = {((vec)x)[0], ((vec)x)[1]};
    memcpy(first, halves, 4), memcpy(second, halves + 1, 4);
}

INLINE octet octet_clamp(octet x, element low, element high) {
    return _mm_min_epi8(_mm_max_epi8(x, _mm_set1_epi8(low)), _mm_set1_epi8(high));
}

INLINE void octet_centre(vec out[2], const element *p, element zero) {
    quad bytes = low_half_load(p);
    out[0] = (vec)_mm_cvtepi8_epi32(bytes) - zero,
    out[1] = (vec)_mm_cvtepi8_epi32(_mm_srli_si128(bytes, 4)) - zero;
}

// The conversion gives the lowest integer for whatever is out of range, so only the top needs a limit.
INLINE octet octet_round(reals a, reals b, element zero) {
    const reals most = reals_splat(512);
    quad shorts = _mm_packs_epi32(_mm_cvtps_epi32(_mm_min_ps(most, a)), _mm_cvtps_epi32(_mm_min_ps(most, b)));
    shorts = _mm_adds_epi16(shorts, _mm_set1_epi16(zero));
    return _mm_packs_epi16(shorts, shorts);
}

INLINE quad quad_max(quad a, quad b) { return _mm_max_epi8(a, b); }

// As a float, so that the load itself broadcasts: GCC gives an integer's a shuffle.
INLINE quad unit_load(const element *p) {
    float unit;
    memcpy(&unit, p, sizeof unit);
    return (quad)_mm_set1_ps(unit);
}

INLINE vec vec_load_shorts(const element *p) { return (vec)_mm_cvtepi8_epi16(low_half_load(p)); }

INLINE short_factors short_factors_load(const element *p, int count) {
    int16_t first;
    memcpy(&first, p, sizeof first);
    return count == 1 ? _mm_set1_epi16(first) : low_half_load(p);
}

INLINE void vecs_madd_shorts(vec sums[2], vec shorts, short_factors factors, int i) {
    quad factor = _mm_shuffle_epi8(factors, _mm_set1_epi16(0x0100 + 0x0202 * i)), zero = _mm_setzero_si128();
    sums[0] = vec_add(sums[0], (vec)_mm_madd_epi16(_mm_unpacklo_epi16((quad)shorts, zero), factor));
    sums[1] = vec_add(sums[1], (vec)_mm_madd_epi16(_mm_unpackhi_epi16((quad)shorts, zero), factor));
}

// The sums of neighbouring bytes' products.
INLINE dots pair_products(quad a, quad b) {
    return _mm256_madd_epi16(_mm256_cvtepi8_epi16(a), _mm256_cvtepi8_epi16(b));
}

INLINE void vecs_madd_two(vec sums[4], const quad a[2], const quad b[2]) {
    quad x[2], y[2];
    quad_zip(x, a[0], a[1], 1), quad_zip(y, b[0], b[1], 1);
    UNROLL
    for (int i = 0; i < 2; i++) {
        dots products = pair_products(x[i], y[i]);
        sums[2 * i] = vec_add(sums[2 * i], (vec)_mm256_castsi256_si128(products));
        sums[2 * i + 1] = vec_add(sums[2 * i + 1], (vec)_mm256_extracti128_si256(products, 1));
    }
}

INLINE void vecs_madd_bytes(vec sums[4], quad a, quad b) {
    vecs_madd_two(sums, (quad[]){a, a}, (quad[]){b, _mm_setzero_si128()});
}

INLINE dots dots_from(vec start) { return _mm256_cvtepu32_epi64((quad)start); }

INLINE vec dots_total(dots d) {
    return (vec)_mm_hadd_epi32(_mm256_castsi256_si128(d), _mm256_extracti128_si256(d, 1));
}

INLINE dots dots_add(dots sum, quad a, quad b) { return _mm256_add_epi32(sum, pair_products(a, b)); }

INLINE dots dots_add_two(dots sum, const quad a[2], quad b0, quad b1) {
    return dots_add(dots_add(sum, a[0], b0), a[1], b1);
}
