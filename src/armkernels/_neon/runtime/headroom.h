// How many threads OpenMP could start. Its runtimes end the process if they can't start one, and the limits
// are too many to work out: address space, a user's processes, a container's, and more. So this tries.
#pragma once

#include <pthread.h>

#include "common.h"

// Call once, soon after OpenMP has read the environment.
void headroom_init(void);

// Starts a thread, if that leaves it the memory to open a region alone. It has that once this has returned.
bool headroom_start_opener(pthread_t *handle, void *(*run)(void *));

// Starts up to `wanted` threads like OpenMP's, ends them, and returns how many could start again.
int headroom_for_threads(int wanted);

// Linux's id of the calling thread; 0 elsewhere.
int this_thread(void);

// Waits until the threads of a region that has ended have given their room back. The first is its opener.
void headroom_await_region(const int threads[], int count);
