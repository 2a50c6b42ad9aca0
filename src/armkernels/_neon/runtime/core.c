#define _GNU_SOURCE
#include "core.h"

#include <sched.h>
#include <stdatomic.h>

enum { MIXED = -1 };

static atomic_int common_kind;
static _Atomic uint8_t kind_of[MAX_THREADS];
static _Thread_local enum core noticed;

void core_set_kinds(const uint8_t kinds[], ptrdiff_t cpus) {
    int common = cpus ? kinds[0] & ~LITTLE : OUT_OF_ORDER;
    for (ptrdiff_t i = 0; i < MAX_THREADS; i++) {
        kind_of[i] = i < cpus ? kinds[i] : OUT_OF_ORDER;
        common = i >= cpus || (kinds[i] & ~LITTLE) == common ? common : MIXED;
    }
    common_kind = common;
}

bool core_is_little(int cpu) { return cpu < MAX_THREADS && kind_of[cpu] & LITTLE; }

void core_notice(void) {
#ifdef __linux__
    if (atomic_load_explicit(&common_kind, memory_order_relaxed) == MIXED) {
        int cpu = sched_getcpu();
        noticed = 0 <= cpu && cpu < MAX_THREADS ? kind_of[cpu] & ~LITTLE : OUT_OF_ORDER;
    }
#endif
}

enum core core_in_use(void) {
    int common = atomic_load_explicit(&common_kind, memory_order_relaxed);
    return common == MIXED ? noticed : (enum core)common;
}
