#include "program.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "core.h"
#include "team.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
const int program_border_bytes = LINE_BYTES;
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
const int program_border_bytes = 0;
#endif

// Taking the GIL back can cost 5 ms beside a busy Python thread, so signals wait this long.
#define SECONDS_BETWEEN_SIGNALS 0.1

// A step of one item may take less time than reading the clock does.
enum { SMALL_STEPS_BETWEEN_LOOKS = 16 };

// Each calling thread keeps the scratch for its whole team, since fresh pages cost more than a pad
// or a transpose does. It is freed when that thread ends.
struct scratch {
    int64_t size;
    _Alignas(LINE_BYTES) char bytes[];
};

static pthread_key_t scratch_key;

static struct scratch *reserve(int64_t size) {
    struct scratch *scratch = pthread_getspecific(scratch_key);
    if (scratch && scratch->size >= size)
        return scratch;
    void *larger;
    if (size > PTRDIFF_MAX / 2 || posix_memalign(&larger, LINE_BYTES, sizeof *scratch + size) != 0)
        return NULL;
    if (pthread_setspecific(scratch_key, larger) != 0) {
        free(larger);
        return NULL;
    }
    free(scratch);
    scratch = larger;
    scratch->size = size;
    return scratch;
}

static int64_t with_border(int64_t bytes) { return whole_lines(bytes) + program_border_bytes; }

int64_t program_scratch_bytes(const struct program *program) {
    return with_border(program->shared_bytes) + program->threads * with_border(program->scratch_bytes);
}

// One phase of one step, as the team sees it.
struct turn {
    struct task task;
    const struct job *job;
    const struct phase *phase;
    struct item item; // with the first seat's scratch
    ptrdiff_t seat_bytes;
};

static void run_items(const struct task *task, int seat, ptrdiff_t first, ptrdiff_t end) {
    const struct turn *turn = (const struct turn *)task;
    struct item item = turn->item;
    item.scratch = (char *)item.scratch + seat * turn->seat_bytes;
    core_notice();
    for (ptrdiff_t i = first; i < end; i++) {
        item.index = task->backwards ? first + end - 1 - i : i;
        turn->phase->run(turn->job, &item);
    }
}

static void run_phase(struct turn *turn, const struct phase *phase, int seats) {
    turn->phase = phase;
    turn->task.items = phase->items;
    if (min(seats, phase->items) > 1)
        team_share(&turn->task, seats);
    else
        run_items(&turn->task, 0, 0, phase->items);
}

static void bind(struct job *job, const struct step *step, void *const arrays[]) {
    *job = step->job;
    for (int i = 0; i < OPERANDS; i++)
        if (step->slots[i].array != NO_ARRAY) {
            job->operands[i] = (char *)arrays[step->slots[i].array] + step->slots[i].offset;
            ASAN_UNPOISON_MEMORY_REGION(job->operands[i], step->needs[i]);
        }
}

static void run_step(const struct program *program, const struct step *step, void *const arrays[],
                     struct scratch *scratch, int seats) {
    assert(step->links <= MAX_LINKS && seats <= program->threads);
    struct job jobs[1 + MAX_LINKS];
    char *own = scratch->bytes + with_border(program->shared_bytes);
    struct turn turn = {.task = {.run = run_items, .backwards = step->backwards},
                        .job = jobs,
                        .item = {.scratch = own, .shared = scratch->bytes, .backwards = step->backwards},
                        .seat_bytes = with_border(program->scratch_bytes)};

    // Under the sanitizer, a step can touch only its own operands and scratch.
    void *arena = program->arena_bytes ? arrays[0] : NULL;
    ASAN_POISON_MEMORY_REGION(arena, program->arena_bytes);
    ASAN_POISON_MEMORY_REGION(scratch->bytes, program_scratch_bytes(program));
    ASAN_UNPOISON_MEMORY_REGION(scratch->bytes, step->work.shared_bytes);
    for (int seat = 0; seat < seats; seat++)
        ASAN_UNPOISON_MEMORY_REGION(own + seat * turn.seat_bytes, step->work.scratch_bytes);

    for (int i = 0; i <= step->links; i++)
        bind(&jobs[i], &step[i], arrays);
    for (; turn.item.round <= step->work.extra_rounds; turn.item.round++) {
        run_phase(&turn, &step->work.prepare, seats);
        run_phase(&turn, &step->work.main, seats);
    }
    ASAN_UNPOISON_MEMORY_REGION(arena, program->arena_bytes);
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

ptrdiff_t program_run(const struct program *program, ptrdiff_t next, void *const arrays[], int team_size,
                      double *seconds) {
    struct scratch *scratch = reserve(program_scratch_bytes(program));
    if (!scratch)
        return -1;
    bool timed = seconds || program->count > 1;
    double start = timed ? now() : 0, time = start;
    const bool is_first = next == 0;
    int seats = 0;
    while (next < program->count && time - start < SECONDS_BETWEEN_SIGNALS) {
        const struct step *step = &program->steps[next];
        if (step->threads > 1 && seats == 0) // a caller that finds the team busy works alone meanwhile
            seats = team_borrow(team_size, is_first);
        run_step(program, step, arrays, scratch, (int)max(1, min(seats, step->threads)));
        double before = time;
        if (seconds || (timed && (step->work.main.items > 1 || next % SMALL_STEPS_BETWEEN_LOOKS == 0)))
            time = now();
        if (seconds)
            seconds[next] = time - before;
        next += 1 + step->links;
    }
    if (seats > 0)
        team_return();
    return next;
}

bool program_init(void) { return pthread_key_create(&scratch_key, free) == 0 && team_init(); }
