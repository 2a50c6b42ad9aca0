// How many threads OpenMP could start. Its runtimes end the process if they can't start one, and the limits
// are too many to work out: address space, a user's processes, a container's, and more. So this tries.
#pragma once

#include "common.h"

// Call once, soon after OpenMP has read the environment.
void headroom_init(void);

// Whether there is memory for the calling thread to open a region alone.
bool headroom_for_self(void);

// Starts up to `wanted` threads like OpenMP's, ends them, and returns how many could start again.
int headroom_for_threads(int wanted);

// Linux's id of the calling thread; 0 elsewhere.
int this_thread(void);

// Waits until the threads of a region that has ended have given their room back. The first is its opener.
void headroom_await_region(const int threads[], int count);
