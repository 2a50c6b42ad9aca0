// Small helpers for every layer of the C core. Sizes and strides count elements, not bytes,
// unless their names or comments say otherwise.
#pragma once

#include <assert.h>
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

// Kernels and drivers are compiled once for each back end and element type, and their names carry both.
#define PASTE(a, b) a##_##b
#define JOIN(a, b) PASTE(a, b)
#define PER_BACKEND(name) JOIN(name, BACKEND)

// These have their one home here: the planner reads them through the bridge.
enum {
    LINE_BYTES = 64,    // a cache line
    L1_BYTES = 32768,   // the smallest L1 that we serve
    WIDE_IMAGE = 20,    // pixels: a stencil copies narrower images whole, faster than their pieces start
    MAX_PASS_SPAN = 32, // pixels along one axis of a pass: a line of channels for one output takes two L1s
    MAX_THREADS = 1024,
    MAX_REACH = 1 << 20, // of a padding, a stride or a dilated kernel
    LITTLE_SLOWNESS = 4, // the most that a little core is taken to be slower than a big one
    MAX_LINKS = 8,       // layers in a chain
};

INLINE ptrdiff_t min(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t max(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
INLINE ptrdiff_t absolute(ptrdiff_t n) { return n < 0 ? -n : n; }
INLINE ptrdiff_t ceil_div(ptrdiff_t n, ptrdiff_t step) { return n > 0 ? (n - 1) / step + 1 : 0; }
INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return ceil_div(n, step) * step; }

INLINE int64_t whole_lines(int64_t bytes) { return (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES; }

// Takes the fastest-moving coordinate off a flat index.
INLINE ptrdiff_t peel(ptrdiff_t *index, ptrdiff_t count) {
    if (count == 1) // common, and cheaper to test for than to divide by
        return 0;
    ptrdiff_t coordinate = *index % count;
    *index /= count;
    return coordinate;
}

// No instruction is scheduled across it. An in-order core waits for any result that is used too soon.
INLINE void keep_order(void) { __asm__ volatile("" ::: "memory"); }

// p + stride, for unrolled loops. Hiding the sum keeps it to one addition; GCC would otherwise
// work out every multiple of the stride beforehand, run out of registers and reload them.
INLINE void *step_bytes(const void *p, ptrdiff_t stride) {
    char *next = (char *)p + stride;
    if (!__builtin_constant_p(stride))
        __asm__("" : "+r"(next));
    return next;
}

#define step(p, stride) ((__typeof__(p))step_bytes(p, (stride) * (ptrdiff_t)sizeof *(p)))
