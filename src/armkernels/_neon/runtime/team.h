// The process's one team of threads. A phase ends when its items are done, not when every thread has
// arrived, so a thread that gets no core holds nobody up.
#pragma once

#include "common.h"

// Seat 0 is the caller's.
struct task {
    void (*run)(const struct task *task, int seat, ptrdiff_t first, ptrdiff_t end);
    ptrdiff_t items;
    bool backwards; // each seat starts at the end of its range
};

// Call once. Returns false if the process has no memory left.
bool team_init(void);

// Borrows the team, and grows it to `size` seats if it can. Returns its seats, or 0 if another caller
// has it. Otherwise team_return must follow.
// With `may_look`, the workers follow a change of affinity, which takes a few system calls.
int team_borrow(int size, bool may_look);
void team_return(void);

// Moves the workers to the CPUs that they should now be on, and lets a team that couldn't grow try again.
void team_review(void);

// Runs all items on the first `seats` seats, in the caller's floating-point mode, and waits for them.
void team_share(const struct task *task, int seats);

bool team_has_openmp(void);

// OpenMP's thread count for the calling thread, which threadpoolctl changes; 1 without OpenMP.
int team_openmp_threads(void);
void team_set_openmp_threads(int count);

// The CPUs in this process's affinity mask; 1 without OpenMP.
int team_usable_cpus(void);
