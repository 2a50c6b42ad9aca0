// Threads and scratch. A driver describes its job as independent items, and work_run runs them.
#pragma once

#include "common.h"

struct item {
    ptrdiff_t round, index;
    float *scratch; // this thread's; like `shared`, it starts a cache line and holds stale data
    float *shared;
};

struct phase {
    void (*run)(const void *job, const struct item *item);
    ptrdiff_t items;
};

// Each round runs all items of `prepare`, which may have none, and then all those of `main`.
struct work {
    const void *job;
    int threads;
    ptrdiff_t extra_rounds; // after the first
    struct phase prepare, main;
    int64_t scratch_floats, shared_floats;
    const void *input, *output; // optional: arrays that the items pass through from start to end
};

int64_t work_scratch_bytes(const struct work *work);

// Returns false, having run nothing, if the scratch can't be allocated.
bool work_run(const struct work *work);

// Call once. Returns false if the process has no thread-local key or memory left.
bool work_init(void);

bool work_has_openmp(void);

// OpenMP's thread count for the calling thread, which threadpoolctl changes; 1 without OpenMP.
int work_openmp_threads(void);

// The CPUs in this process's affinity mask; 1 without OpenMP.
int work_usable_cpus(void);
