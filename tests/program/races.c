// Stresses the runner and its team with a toy driver, for ThreadSanitizer. tools/check-races builds it.
//
// All of the driver's memory is plain, and each item reads what other items wrote in the phase before. So
// a missing ordering between phases, steps or callers is a data race, and a lost or repeated item a wrong
// sum.
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/core.h"
#include "runtime/program.h"
#include "runtime/team.h"

enum { CALLERS = 3, RUNS = 60, STEPS = 8, ROUNDS = 2, MOST_ITEMS = 300, MOST_THREADS = 5 };

static const ptrdiff_t ITEM_COUNTS[] = {2, 3, 7, 64, MOST_ITEMS};

static void prepare(const struct job *job, const struct item *item) {
    ptrdiff_t items = *(const ptrdiff_t *)job->plan;
    int64_t *own = item->scratch, *shared = item->shared;
    *own = ((const int64_t *)job->input)[items - 1 - item->index];
    if (item->index % 16 == 0)
        sched_yield(); // so that every thread gets items, even on one core
    shared[item->index] = *own;
}

static void add(const struct job *job, const struct item *item) {
    ptrdiff_t items = *(const ptrdiff_t *)job->plan;
    int64_t *output = (int64_t *)job->output + item->index;
    *output = item->round == 0 ? ((int64_t *)item->shared)[items - 1 - item->index] : *output + 1;
}

// Each step adds ROUNDS - 1 to every value, and passes them to the other of two arrays.
static void run_once(int run) {
    ptrdiff_t items = ITEM_COUNTS[run % (sizeof ITEM_COUNTS / sizeof *ITEM_COUNTS)];
    int threads = (int)min(2 + run / 8, MOST_THREADS); // the team grows while it is in use
    int64_t values[2][MOST_ITEMS];
    struct step steps[STEPS];
    for (int i = 0; i < STEPS; i++) {
        steps[i] = (struct step){.job.plan = &items,
                                 .work = {.prepare = {prepare, items},
                                          .main = {add, items},
                                          .scratch_bytes = sizeof(int64_t),
                                          .shared_bytes = sizeof values[0],
                                          .extra_rounds = ROUNDS - 1},
                                 .threads = threads - i % threads,
                                 .backwards = i % 2};
        for (int operand = 0; operand < OPERANDS; operand++)
            steps[i].slots[operand].array = NO_ARRAY;
        steps[i].slots[INPUT].array = i % 2;
        steps[i].slots[OUTPUT].array = 1 - i % 2;
    }
    struct program program = {steps, STEPS, threads, sizeof(int64_t), sizeof values[0], 0};
    for (ptrdiff_t i = 0; i < items; i++)
        values[0][i] = run + i;
    for (ptrdiff_t next = 0; next < STEPS;)
        if ((next = program_run(&program, next, (void *[]){values[0], values[1]}, threads, NULL)) < 0)
            abort();
    for (ptrdiff_t i = 0; i < items; i++)
        if (values[STEPS % 2][i] != run + i + STEPS * (ROUNDS - 1)) {
            fprintf(stderr, "run %d: value %td of %td is wrong\n", run, i, items);
            exit(1);
        }
}

static void *call(void *unused) {
    for (int run = 0; run < RUNS; run++) {
        run_once(run);
        if (run % 7 == 0) { // now and then, every other CPU is little
            const uint8_t kinds[] = {0, LITTLE, 0, LITTLE, 0, LITTLE, 0, LITTLE};
            core_set_kinds(kinds, run % 2 * sizeof kinds);
            team_review();
        }
        usleep(run % 4 ? 100 : 3000); // others borrow the team meanwhile, or its workers fall asleep
    }
    return unused;
}

int main(void) {
    alarm(300); // a lost wake-up would hang
    pthread_t callers[CALLERS];
    if (!program_init())
        abort();
    for (int i = 0; i < CALLERS; i++)
        if (pthread_create(&callers[i], NULL, call, NULL) != 0)
            abort();
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
}
