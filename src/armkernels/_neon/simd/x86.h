// What avx2.h and avx512.h have in common: factors, and the 128-bit moves.
#pragma once

#include <immintrin.h>

typedef const float *factors; // a broadcast from memory costs no more than a lane does
typedef __m128i quad;

INLINE factors factors_load(const float *p) { return p; }
INLINE quad quad_load(const void *p) { return _mm_loadu_si128(p); }
INLINE void quad_store(void *p, quad q) { _mm_storeu_si128(p, q); }

INLINE void quad_zip(quad out[2], quad a, quad b, int size) {
    switch (size) {
    case 1: out[0] = _mm_unpacklo_epi8(a, b), out[1] = _mm_unpackhi_epi8(a, b); break;
    case 2: out[0] = _mm_unpacklo_epi16(a, b), out[1] = _mm_unpackhi_epi16(a, b); break;
    case 4: out[0] = _mm_unpacklo_epi32(a, b), out[1] = _mm_unpackhi_epi32(a, b); break;
    default: out[0] = _mm_unpacklo_epi64(a, b), out[1] = _mm_unpackhi_epi64(a, b);
    }
}

// Zipping the first half of the rows with the second rotates the bits of an element's index by one,
// so log2(n) rounds swap its row and column.
INLINE void quads_transpose(quad rows[], int size) {
    const int n = 16 / size;
    UNROLL
    for (int round = 0; round < __builtin_ctz(n); round++) {
        quad zipped[16];
        UNROLL
        for (int i = 0; i < n / 2; i++)
            quad_zip(zipped + 2 * i, rows[i], rows[i + n / 2], size);
        UNROLL
        for (int i = 0; i < n; i++)
            rows[i] = zipped[i];
    }
}

// Quad `which` of the transpose of `in`, a matrix of elements with `rows` rows and `columns`
// columns. The shuffles' masks fold to constants.
INLINE quad transposed_quad(const quad in[], int quads, int which, int rows, int columns, int size) {
    quad result = _mm_setzero_si128();
    UNROLL
    for (int source = 0; source < quads; source++) {
        __v16qi mask = {0};
        UNROLL
        for (int i = 0; i < 16; i++) {
            int element = (16 * which + i) / size;
            int byte = (element % rows * columns + element / rows) * size + i % size;
            mask[i] = byte / 16 == source ? byte % 16 : -1;
        }
        result |= _mm_shuffle_epi8(in[source], (quad)mask);
    }
    return result;
}

INLINE void quads_split(quad out[], const void *p, int ways, int size) {
    quad in[4];
    UNROLL
    for (int i = 0; i < ways; i++)
        in[i] = quad_load((const quad *)p + i);
    UNROLL
    for (int i = 0; i < ways; i++)
        out[i] = transposed_quad(in, ways, i, 16 / size, ways, size);
}

INLINE void quads_merge(void *p, const quad in[], int ways, int size) {
    quad pair[2];
    quad_zip(pair, in[0], in[1], size);
    UNROLL
    for (int i = 0; i < ways; i++)
        quad_store((quad *)p + i, ways == 2 ? pair[i] : transposed_quad(in, ways, i, ways, 16 / size, size));
}
