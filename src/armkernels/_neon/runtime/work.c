#include "work.h"

#include <pthread.h>
#include <stdlib.h>

// Each calling thread keeps one arena for its whole team, since fresh pages cost more than a pad
// or a transpose does. It is allocated before any work starts, and freed when that thread ends.
struct arena {
    int64_t bytes;
    const void *warm_end; // the array that the last work wrote from start to end
    _Alignas(LINE_BYTES) float floats[];
};

static pthread_key_t arena_key;

static struct arena *reserve(int64_t bytes) {
    struct arena *arena = pthread_getspecific(arena_key);
    if (arena && arena->bytes >= bytes)
        return arena;
    void *larger;
    if (bytes > PTRDIFF_MAX / 2 || posix_memalign(&larger, LINE_BYTES, sizeof *arena + bytes) != 0)
        return NULL;
    if (pthread_setspecific(arena_key, larger) != 0) {
        free(larger);
        return NULL;
    }
    free(arena);
    arena = larger;
    arena->bytes = bytes;
    arena->warm_end = NULL;
    return arena;
}

static int64_t whole_lines(int64_t floats) { return (floats + LINE - 1) / LINE * LINE; }

static int team_size(const struct work *work) {
    return max(1, min(work->threads, max(work->prepare.items, work->main.items)));
}

int64_t work_scratch_bytes(const struct work *work) {
    return (whole_lines(work->shared_floats) + team_size(work) * whole_lines(work->scratch_floats)) *
           sizeof(float);
}

static void run_item(const struct work *work, const struct phase *phase, struct item item, ptrdiff_t turn,
                     bool backwards) {
    item.index = backwards ? phase->items - 1 - turn : turn;
    phase->run(work->job, &item);
}

static void run_alone(const struct work *work, struct item item, bool backwards) {
    for (item.round = 0; item.round <= work->extra_rounds; item.round++) {
        for (ptrdiff_t turn = 0; turn < work->prepare.items; turn++)
            run_item(work, &work->prepare, item, turn, backwards);
        for (ptrdiff_t turn = 0; turn < work->main.items; turn++)
            run_item(work, &work->main, item, turn, backwards);
    }
}

#ifdef _OPENMP
#include <omp.h>

// Threads take runs of neighbouring items, about eight runs each, so that big and little cores
// finish together.
static void share_phase(const struct work *work, const struct phase *phase, struct item item,
                        bool backwards) {
    if (phase->items == 0)
        return;
    ptrdiff_t chunk = max(1, phase->items / (8 * omp_get_num_threads()));
#pragma omp for schedule(dynamic, chunk)
    for (ptrdiff_t turn = 0; turn < phase->items; turn++)
        run_item(work, phase, item, turn, backwards);
}

static void run_team(const struct work *work, struct item item, bool backwards) {
#pragma omp parallel num_threads(team_size(work)) firstprivate(item)
    {
        item.scratch += omp_get_thread_num() * whole_lines(work->scratch_floats);
        for (item.round = 0; item.round <= work->extra_rounds; item.round++) {
            share_phase(work, &work->prepare, item, backwards);
            share_phase(work, &work->main, item, backwards);
        }
    }
}

// A forked child would wait for ever on libgomp's pool, whose threads it does not inherit.
// LLVM's runtime mends itself, and holds its own locks by the time that this runs.
static void before_fork(void) {
#ifndef KMP_VERSION_MAJOR
    omp_pause_resource_all(omp_pause_soft);
#endif
}

bool work_has_openmp(void) { return true; }
int work_openmp_threads(void) { return omp_get_max_threads(); }
int work_usable_cpus(void) { return omp_get_num_procs(); }

#else

static void run_team(const struct work *work, struct item item, bool backwards) {
    run_alone(work, item, backwards);
}
static void before_fork(void) {}
bool work_has_openmp(void) { return false; }
int work_openmp_threads(void) { return 1; }
int work_usable_cpus(void) { return 1; }

#endif

bool work_run(const struct work *work) {
    struct arena *arena = reserve(work_scratch_bytes(work));
    if (!arena)
        return false;
    struct item item = {.shared = arena->floats, .scratch = arena->floats + whole_lines(work->shared_floats)};
    // In a network, the end of the last layer's output is still in the cache, so start there.
    bool backwards = work->input && work->input == arena->warm_end;
    arena->warm_end = backwards ? NULL : work->output;
    (team_size(work) > 1 ? run_team : run_alone)(work, item, backwards);
    return true;
}

bool work_init(void) {
    return pthread_key_create(&arena_key, free) == 0 && pthread_atfork(before_fork, NULL, NULL) == 0;
}
