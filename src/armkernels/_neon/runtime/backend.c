// Picks the back ends. This file is built for the baseline CPU, and setup.py defines a BUILT_ macro
// for each back end that it compiles.
#include "backend.h"

#if defined(__linux__) && (defined(__arm__) || defined(__aarch64__))
#include <sys/auxv.h>
#define HAS(bits) ((getauxval(AT_HWCAP) & (bits)) == (bits))
#endif

#if defined(__arm__) && defined(HAS)
#define CPU_HAS_NEON HAS(HWCAP_ARM_NEON)
#elif defined(HAS)
#define CPU_HAS_NEON true // every aarch64 does
#define CPU_HAS_FLOAT16 HAS(HWCAP_FPHP | HWCAP_ASIMDHP)
#define CPU_HAS_SDOT HAS(HWCAP_ASIMDDP)
#else // every Apple silicon has all three; elsewhere, the compiler's own target says
#define CPU_HAS_NEON true
#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC) && defined(__ARM_FEATURE_DOTPROD)
#define CPU_HAS_FLOAT16 true
#else
#define CPU_HAS_FLOAT16 false
#endif
#define CPU_HAS_SDOT CPU_HAS_FLOAT16
#endif

#define OFFER(name, runs)                                                                                    \
    extern const struct backend backend_##name;                                                              \
    if ((runs) && index-- == 0)                                                                              \
    return &backend_##name

const struct backend *backend_at(int index) {
#ifdef BUILT_neon_float16
    OFFER(neon_float16, CPU_HAS_FLOAT16);
#endif
#ifdef BUILT_neon_sdot
    OFFER(neon_sdot, CPU_HAS_SDOT);
#endif
#ifdef BUILT_neon_float32
    OFFER(neon_float32, CPU_HAS_NEON);
    OFFER(neon_int8, CPU_HAS_NEON);
#endif
#ifdef BUILT_avx512_float32
    OFFER(avx512_float32, __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl"));
#endif
#ifdef BUILT_avx2_float32
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    OFFER(avx2_float32, has_avx2);
    OFFER(avx2_int8, has_avx2);
#endif
#ifdef BUILT_scalar_float32
    OFFER(scalar_float32, true);
    OFFER(scalar_int8, true);
#endif
    return NULL;
}
