// The vector operations that every algorithm is written against. The build names the header that
// supplies them; neon.h is the one that the design serves.
//
// Shape
//   LANES                      floats in a `vec`: 4, 8 or 16
//   REGISTERS                  how many vector registers there are
//   TILE_ROWS, PANEL_VECTORS   the GEMM micro-kernel's accumulators: at most 8 by 4
// Arithmetic, on `vec`. No pointer needs more than a float's alignment.
//   vec_load, vec_store, vec_splat, vec_add, vec_sub, vec_mul, vec_div
//   vec_load_part, vec_store_part      touch the first n < LANES floats only; the rest load as 0
//   vecs_split                         2 * LANES floats, as the even ones and the odd ones
//   vec_madd, vec_msub(sum, a, b)      sum + a * b and sum - a * b
//   vec_max, vec_clamp(x, low, high)   NaN passes through both
//   vec_if_less(a, b, then, otherwise)
//   vec_sum                            of the lanes
//   vecs_from_bytes                    16 bytes as 16 / LANES vectors
//   factors_load, vec_madd_factor      sum + v * factors[i], for four consecutive floats
// Moves, on `quad`: 16 bytes on every back end, holding elements of `size` bytes.
//   quad_load, quad_store
//   quads_transpose                    a square, in place: 4x4 for floats; size is 1, 2, 4 or 8
//   quads_split, quads_merge           load and store 2, 3 or 4 interleaved streams; size is 1 or 4
#pragma once

#include "common.h"

#include VECTOR_HEADER

enum { PANEL = PANEL_VECTORS * LANES, FACTORS = 4, QUAD_BYTES = 16 };

// A vector's bits. C's integer operators on these become vector code on every back end.
typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

// Loads and stores for a loop's last step, where n may be anything from 1 up.
INLINE vec vec_load_upto(const float *p, ptrdiff_t n) {
    return n >= LANES ? vec_load(p) : vec_load_part(p, n);
}

INLINE void vec_store_upto(float *p, vec v, ptrdiff_t n) {
    if (n >= LANES)
        vec_store(p, v);
    else
        vec_store_part(p, v, n);
}
