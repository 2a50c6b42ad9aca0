// An OpenMP parallel region that runs in the background, on as many threads as can start. A new thread opens
// it, so no caller meets OpenMP's barriers. There is one at a time, and none without OpenMP.
#pragma once

#include "common.h"

// Call once, before any fork handler is registered that uses the others.
void region_init(void);

// Starts up to `size` threads, and returns how many. Each runs `work` with its own number, from 1 on.
int region_open(int size, void (*work)(int number));

// Call only if some started. Returns when each `work` has returned, and the threads have ended.
void region_close(void);

// Linux's id of one of those threads.
int region_thread(int number);
