// A program is steps that run in order. All that it needs is allocated before the first one starts.
#pragma once

#include "job.h"

// Where an operand lies in the arrays of a run. With no array, the job holds its address already.
struct slot {
    int array;
    ptrdiff_t offset; // bytes
};

enum { NO_ARRAY = -1 };

struct step {
    struct job job;
    struct slot slots[OPERANDS];
    int64_t needs[OPERANDS];
    struct work work;
    int threads;
    bool backwards; // takes its items last first, to start with what the step before left in the cache
    int links;      // how many of the following steps are parts of this one
};

struct program {
    const struct step *steps;
    ptrdiff_t count;
    int threads;                         // the most of any step
    int64_t scratch_bytes, shared_bytes; // likewise
    ptrdiff_t arena_bytes;               // if not 0, array 0 is an arena, which a sanitizer polices
};

// Between the threads' scratch and between an arena's values; poisoned under AddressSanitizer.
extern const int program_border_bytes;

int64_t program_scratch_bytes(const struct program *program);

// Runs steps from `first` on, and returns where to go on from. It stops early now and then, so that
// Python can see signals. Returns -1, having run nothing, if the scratch can't be allocated.
// `seconds` is NULL, or receives each step's time.
ptrdiff_t program_run(const struct program *program, ptrdiff_t first, void *const arrays[], int team_size,
                      double *seconds);

// Call once. Returns false if the process has no thread-local key or memory left.
bool program_init(void);
