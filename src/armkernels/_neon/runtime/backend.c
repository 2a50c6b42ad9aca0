// Picks the back ends. This file is built for the baseline CPU, and setup.py defines a BUILT_ macro
// for each back end that it compiles.
#include "backend.h"

#if defined(BUILT_neon) && defined(__arm__)
#include <sys/auxv.h>
#define CPU_HAS_NEON (getauxval(AT_HWCAP) & HWCAP_ARM_NEON)
#else
#define CPU_HAS_NEON true // every aarch64 does
#endif

extern const struct backend backend_neon, backend_avx512, backend_avx2, backend_scalar;

const struct backend *backend_at(int index) {
#ifdef BUILT_neon
    if (CPU_HAS_NEON && index-- == 0)
        return &backend_neon;
#endif
#ifdef BUILT_avx512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && index-- == 0)
        return &backend_avx512;
#endif
#ifdef BUILT_avx2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && index-- == 0)
        return &backend_avx2;
#endif
#ifdef BUILT_scalar
    if (index == 0)
        return &backend_scalar;
#endif
    return NULL;
}
