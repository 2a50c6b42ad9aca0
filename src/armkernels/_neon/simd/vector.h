// The vector operations that every algorithm is written against. The build names the header that
// supplies them; neon.h is the one that the design serves. element.h has the types.
//
// Shape
//   LANES                     lanes in a `vec`: 4, 8 or 16
//   REGISTERS                 how many vector registers there are
//   SUM_ROWS, PANEL_VECTORS   the GEMM micro-kernel's accumulators: at most 8 by 4
//   UNIT_COST                 the multiply-adds that a vector's unit of depth is worth, if not 1
// Arithmetic in floating point, on `vec`. No pointer needs more than a lane's alignment.
//   vec_load, vec_store, vec_splat, vec_add, vec_sub, vec_mul, vec_div
//   vec_load_part, vec_store_part      touch the first n < LANES lanes only; the rest load as 0
//   vecs_split                         2 * LANES lanes, as the even ones and the odd ones
//   vec_madd, vec_msub(sum, a, b)      sum + a * b and sum - a * b
//   vec_accumulate                     vec_madd for a loop's running sum. If TIES_SUMS, it keeps its
//   register,
//                                      but the compiler can't tell how long it takes
//   vec_estimate_reciprocal(x), then RECIPROCAL_ROUNDS of vec_refine_reciprocal(estimate, x)
//   vec_max, vec_clamp(x, low, high)   NaN passes through both
//   vec_if_less, vec_if_equal(a, b, then, otherwise)
//   factors_load, vec_madd_factor      sum + v * factors[i], for FACTORS consecutive elements
// In float32 alone
//   vec_sum                            of the lanes
//   if FLUSHES_SUBNORMALS, as vector arithmetic on armv7 does, though scalar arithmetic does not:
//     vec_mul_gradually                a * b for a, b >= 0, with subnormal results
//     subnormals_were_flushed          by this thread, since it last asked
//   vecs_from_bytes                    16 bytes as 16 / LANES vectors
//   vecs_from_pixels                   LANES pixels of 4 bytes, as a vector for each of the first 3 bytes
//   vecs_store_pixels                  3 vectors, interleaved
// Long sums, on `wide`: WIDE_LANES of float32, whatever the element type
//   wide_load(elements, n), wide_store, wide_zero, wide_add, wide_madd, wide_sum, vec_total(vec)
// In float16 alone
//   vec_widen, vec_narrow, wide_load_floats, vec_has_nan
// In int8, `vec` is four int32 sums, and has only its loads, stores, vec_splat and vec_add. Beside it:
//   reals                              four floats: reals_load, _store, _splat, _add, _mul, vec_to_reals
//   octet                              eight elements: octet_store, octet_store_halves, octet_clamp, and
//     reals_steps(x, step, 1 / step)     x / step, correctly rounded, or else beyond 511 on the same side
//     octet_centre(vecs, p, zero)        eight elements less their zero point
//     octet_round(a, b, zero)            to the nearest, ties to even, plus the zero point, saturated
//   vecs_madd_bytes, quad_max          lane by lane, on 16 elements
//   vecs_madd_two                      two of those products; not for weights of -128
//   dots                               four columns' running dot products: dots_from, dots_total, and
//     dots_add(sum, unit_load(a), b)     one unit of depth
//     dots_add_unit or dots_add_two      DOT_UNITS at a time; if DOTS_NEED_CARE, not for weights of -128
//     if DOTS_IN_STAGES, the latter is also dot_products_of, dot_products_add and dots_add_products
//   triple                             if HAS_TRIPLES, three rows' octets at one place: triple_of, octet_load
//     vecs_madd_triples(sums, x, w)      adds a 3x3 stencil's products; if DOTS_NEED_CARE, as above
//   vec_load_shorts                    eight elements, widened to 16 bits each
//   vecs_madd_shorts(sums, v, f, i)    adds v's eight shorts times f[i] to two sums, which wrap around
//   short_factors_load(p, n)           that f: SHORT_FACTORS shorts, or only the first
//   quads_look_up                      in a table of 256 bytes, if LOOKS_UP_QUADS
// Moves, on `quad`: 16 bytes on every back end, holding elements of `size` bytes.
//   quad_load, quad_store
//   quads_transpose                    a square, in place: 4x4 for floats; size is 1, 2, 4 or 8
//   quads_split, quads_merge           load and store 2, 3 or 4 interleaved streams; size is 1, 4 or SIZE
//   if LOADS_HALVES, as aarch64 does: half_load, quad_load_low, quad_insert, and for the integer pipe
//     add_here, prefetch_here and idle_for_a_cycle. Elsewhere WORK_OUT_BY_NOW does nothing
#pragma once

#include "element.h"

#include VECTOR_HEADER

enum {
    PANEL = PANEL_VECTORS * LANES,
    ELEMENTS = sizeof(vec) / SIZE, // in a register
    QUAD_BYTES = 16,
    FACTORS = QUAD_BYTES / sizeof(lane),
    SHORT_FACTORS = 4,
};

#ifndef UNIT_COST
#define UNIT_COST 1
#endif

// A vector's bits. C's integer operators on these become vector code on every back end.
typedef lane_bits vec_bits __attribute__((vector_size(sizeof(vec))));

// Loads and stores for a loop's last step, where n may be anything from 1 up.
INLINE vec vec_load_upto(const lane *p, ptrdiff_t n) {
    return n >= LANES ? vec_load(p) : vec_load_part(p, n);
}

INLINE void vec_store_upto(lane *p, vec v, ptrdiff_t n) {
    if (n >= LANES)
        vec_store(p, v);
    else
        vec_store_part(p, v, n);
}

#ifndef LOADS_HALVES
#define WORK_OUT_BY_NOW(vector) (void)(vector)
#endif

#ifndef TIES_SUMS
#define vec_accumulate vec_madd
#endif

#if FLOATING && !defined(RECIPROCAL_ROUNDS) // the others divide
#define RECIPROCAL_ROUNDS 0
INLINE vec vec_estimate_reciprocal(vec x) { return vec_div(vec_splat(1), x); }
INLINE vec vec_refine_reciprocal(vec estimate, vec x) { return (void)x, estimate; }
#endif

#if FLOATING && !defined(FLUSHES_SUBNORMALS)
INLINE vec vec_mul_gradually(vec a, vec b) { return vec_mul(a, b); }
INLINE bool subnormals_were_flushed(void) { return false; }
#endif

#ifdef ELEMENT_float32
typedef vec wide;
enum { WIDE_LANES = LANES };
INLINE wide wide_load(const element *p, ptrdiff_t n) { return vec_load_upto(p, n); }
INLINE void wide_store(float *p, wide w) { vec_store(p, w); }
INLINE wide wide_zero(void) { return vec_splat(0); }
INLINE wide wide_add(wide a, wide b) { return vec_add(a, b); }
INLINE wide wide_madd(wide sum, wide a, wide b) { return vec_madd(sum, a, b); }
INLINE float wide_sum(wide w) { return vec_sum(w); }
INLINE float vec_total(vec v) { return vec_sum(v); }
#endif
