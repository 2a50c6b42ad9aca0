// Picks the back ends. This file is built for the baseline CPU, and setup.py defines a BUILT_ macro
// for each back end that it compiles.
#include "backend.h"

#if defined(BUILT_neon_float32) && defined(__arm__)
#include <sys/auxv.h>
#define CPU_HAS_NEON (getauxval(AT_HWCAP) & HWCAP_ARM_NEON)
#else
#define CPU_HAS_NEON true // every aarch64 does
#endif

extern const struct backend backend_neon_float32, backend_avx512_float32, backend_avx2_float32,
    backend_scalar_float32;

const struct backend *backend_at(int index) {
#ifdef BUILT_neon_float32
    if (CPU_HAS_NEON && index-- == 0)
        return &backend_neon_float32;
#endif
#ifdef BUILT_avx512_float32
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && index-- == 0)
        return &backend_avx512_float32;
#endif
#ifdef BUILT_avx2_float32
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && index-- == 0)
        return &backend_avx2_float32;
#endif
#ifdef BUILT_scalar_float32
    if (index == 0)
        return &backend_scalar_float32;
#endif
    return NULL;
}
