// How a thread waits for another before it sleeps: for about a tenth of a millisecond, which covers
// the gap between two steps, and between two calls from Python. Waking takes some tens of microseconds.
#pragma once

#include "common.h"

#if defined(__x86_64__)
enum { SPINS = 3000 }; // a pause takes 65 cycles on Zen, and 140 on Skylake
INLINE void relax(void) { __builtin_ia32_pause(); }
#else
enum { SPINS = 100000 }; // a load and a branch: two or three cycles
INLINE void relax(void) {}
#endif
