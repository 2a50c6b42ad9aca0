#define _GNU_SOURCE // for CPU sets
#include "placement.h"

#if defined(_OPENMP) && defined(__linux__)
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include "core.h"

enum { BIND_TO_PRIMARY = 2 }; // OpenMP 5.1 renamed omp_proc_bind_master

static struct {
    cpu_set_t cpus; // for workers that aren't bound
    int places;     // how many, or 0 if they aren't
    int callers_place;
    omp_proc_bind_t policy;
} seen;

static int count_places(void) {
    return omp_get_proc_bind() == omp_proc_bind_false ? 0 : omp_get_num_places();
}

static void add_place(cpu_set_t *cpus, int place) {
    int count = omp_get_place_num_procs(place), ids[max(count, 1)];
    omp_get_place_proc_ids(place, ids);
    for (int i = 0; i < count; i++)
        CPU_SET(ids[i], cpus);
}

// The first that has one of these CPUs. omp_get_place_num would bind the caller, and always to place 0.
static int place_among(const cpu_set_t *cpus, int places) {
    for (int place = 0; place < places; place++) {
        cpu_set_t common = {0};
        add_place(&common, place);
        CPU_AND(&common, &common, cpus);
        if (CPU_COUNT(&common))
            return place;
    }
    return 0;
}

bool placement_look(void) {
    cpu_set_t cpus = {0}, mains = {0}; // they stay empty, which moves nobody, if Linux has too many to tell
    sched_getaffinity(0, sizeof cpus, &cpus);
    sched_getaffinity(getpid(), sizeof mains, &mains);
    int places = count_places(), place = place_among(&cpus, places);
    CPU_OR(&cpus, &cpus, &mains); // the caller may be pinned to one core, as a camera's thread often is
    bool changed = places ? place != seen.callers_place : !CPU_EQUAL(&cpus, &seen.cpus);
    seen.cpus = cpus, seen.places = places, seen.callers_place = place, seen.policy = omp_get_proc_bind();
    return changed;
}

static cpu_set_t cores_seen(bool little) {
    cpu_set_t cpus = seen.cpus;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (core_is_little(cpu) != little)
            CPU_CLR(cpu, &cpus);
    return cpus;
}

int placement_big_seats(int seats) {
    cpu_set_t big = cores_seen(false);
    bool mixed = !seen.places && CPU_COUNT(&big) && !CPU_EQUAL(&big, &seen.cpus);
    return mixed ? (int)min(seats, CPU_COUNT(&big)) : seats;
}

// Seats beyond the last place go round again, since a small step uses only the first seats.
static int places_from_caller(int seat, int seats) {
    if ((int)seen.policy == BIND_TO_PRIMARY)
        return 0;
    return seen.policy == omp_proc_bind_spread && seats < seen.places ? seat * seen.places / seats : seat;
}

void placement_move(int thread, int seat, int seats) {
    cpu_set_t place = {0};
    int big = placement_big_seats(seats);
    if (seen.places)
        add_place(&place, (seen.callers_place + places_from_caller(seat, seats)) % seen.places);
    else // that leaves a big core free, to which Linux moves the caller
        place = big < seats ? cores_seen(seat >= big) : seen.cpus;
    sched_setaffinity(thread, sizeof place, &place); // if refused, it stays put
}

int placement_bound_cpus(int cpus[MAX_THREADS]) {
    cpu_set_t bound = {0};
    int places = count_places(), count = 0;
    if ((int)omp_get_proc_bind() == BIND_TO_PRIMARY)
        places = (int)min(places, 1);
    for (int place = 0; place < places; place++)
        add_place(&bound, place);
    for (int cpu = 0; cpu < MAX_THREADS; cpu++)
        if (CPU_ISSET(cpu, &bound))
            cpus[count++] = cpu;
    return count;
}

#else

bool placement_look(void) { return false; }
int placement_big_seats(int seats) { return seats; }
void placement_move(int thread, int seat, int seats) { (void)thread, (void)seat, (void)seats; }
int placement_bound_cpus(int cpus[MAX_THREADS]) { return (void)cpus, 0; }

#endif
