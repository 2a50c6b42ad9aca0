// Small helpers for every layer of the C core. Sizes and strides count elements, not bytes,
// unless their names or comments say otherwise.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A function is specialised by calling it with constants: INLINE folds them, and UNROLL turns
// the small arrays that its loops index into registers.
#ifdef UNSPECIALISED // for test builds: under the sanitizers, it compiles several times faster
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#endif
#define NOINLINE static __attribute__((noinline))

// Kernels and drivers are compiled once per back end, so their names carry the back end's.
#define PASTE(a, b) a##_##b
#define JOIN(a, b) PASTE(a, b)
#define PER_BACKEND(name) JOIN(name, BACKEND)

enum { LINE_BYTES = 64, LINE = LINE_BYTES / sizeof(float) }; // a cache line

INLINE ptrdiff_t min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
INLINE ptrdiff_t ceil_div(ptrdiff_t n, ptrdiff_t step) { return n > 0 ? (n - 1) / step + 1 : 0; }
INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return ceil_div(n, step) * step; }

// Rows that lie an odd number of cache lines apart never crowd into the same cache sets.
INLINE ptrdiff_t odd_lines(ptrdiff_t floats) { return (ceil_div(floats, LINE) | 1) * LINE; }

// Takes the fastest-moving coordinate off a flat index.
INLINE ptrdiff_t peel(ptrdiff_t *index, ptrdiff_t count) {
    if (count == 1) // common, and cheaper to test for than to divide by
        return 0;
    ptrdiff_t coordinate = *index % count;
    *index /= count;
    return coordinate;
}

// p + stride, for unrolled loops. Hiding the sum keeps it to one addition; GCC would otherwise
// work out every multiple of the stride beforehand, run out of registers and reload them.
INLINE void *step_bytes(const void *p, ptrdiff_t stride) {
    char *next = (char *)p + stride;
    if (!__builtin_constant_p(stride))
        __asm__("" : "+r"(next));
    return next;
}

INLINE float *step(const float *p, ptrdiff_t stride) { return step_bytes(p, stride * (ptrdiff_t)sizeof *p); }
