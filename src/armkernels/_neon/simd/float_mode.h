// The calling thread's floating-point mode: the direction of rounding, and what becomes of subnormals and
// NaNs. Flags and traps are no part of it. Neither function makes a system call.
#pragma once

#include "common.h"

#if defined(__x86_64__)
enum { MODE_BITS = 0xE040 }; // of MXCSR: flush to zero, rounding, and denormals are zero
INLINE uintptr_t float_control(void) { return __builtin_ia32_stmxcsr(); }
INLINE void set_float_control(uintptr_t bits) { __builtin_ia32_ldmxcsr((unsigned)bits); }

#elif defined(__aarch64__)
enum { MODE_BITS = 0x07C80007 }; // of FPCR: AHP, DN, FZ, RMode, FZ16, NEP, AH and FIZ
INLINE uintptr_t float_control(void) {
    uintptr_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
INLINE void set_float_control(uintptr_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits) : "memory"); }

#elif defined(__arm__) && defined(__ARM_FP)
enum {
    MODE_BITS = 0x07C80000
}; // of FPSCR: AHP, DN, FZ, RMode and FZ16. Scalar code obeys them; NEON doesn't
INLINE uintptr_t float_control(void) {
    uintptr_t bits;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(bits));
    return bits;
}
INLINE void set_float_control(uintptr_t bits) { __asm__ volatile("vmsr fpscr, %0" : : "r"(bits) : "memory"); }

#else
#include <fenv.h>
enum { MODE_BITS = INT32_MAX }; // standard C knows only of rounding
INLINE uintptr_t float_control(void) { return (uintptr_t)fegetround(); }
INLINE void set_float_control(uintptr_t bits) { fesetround((int)bits); }
#endif

INLINE uint32_t float_mode(void) { return float_control() & MODE_BITS; }

INLINE void set_float_mode(uint32_t mode) {
    uintptr_t control = float_control();
    if ((control & MODE_BITS) != mode) // writing drains the pipeline
        set_float_control((control & ~(uintptr_t)MODE_BITS) | mode);
}
