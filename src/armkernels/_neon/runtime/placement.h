// Which CPUs the team's workers run on. OpenMP can't decide that: it would take the first worker for the
// primary thread, and put it on the caller's CPU. It also places a thread only once.
//
// These do nothing without Linux and OpenMP. Only the team's borrower may call the first three.
#pragma once

#include "common.h"

// Reads the CPUs of the calling thread and of the main one. Returns whether the workers should move.
bool placement_look(void);

// How many of the team's `seats` are for big cores. The rest are kept to the little ones.
int placement_big_seats(int seats);

// Moves the thread that has one of the team's `seats`. `thread` is Linux's id, or 0 for the calling thread.
void placement_move(int thread, int seat, int seats);

// Lists the CPUs that OpenMP's binding variables leave to the team, and counts them: 0 if they don't bind.
int placement_bound_cpus(int cpus[MAX_THREADS]);
