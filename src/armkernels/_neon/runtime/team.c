// Each seat gets a range of a phase's items, so a thread keeps its rows from layer to layer. When its
// range is done it takes from the others'.
//
// Ordering: the caller writes the phase, then each seat's `unclaimed`. A thread reads the phase only
// after it has claimed from that counter, and the phase can't end before it reports to `unfinished`.
// So a thread that was descheduled for many phases sees either nothing to claim, or the current one.
#define _GNU_SOURCE // for RTLD_DEFAULT and CPU sets
#include "team.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "simd/spin.h"

enum {
    CLAIMS_PER_SEAT = 32, // at most: a phase's last claims then leave others idle for 3% of it
    DISMISSED = -1,       // as a seat's `unclaimed`
};

struct seat {
    _Alignas(2 * LINE_BYTES) atomic_int unclaimed; // neighbouring lines are prefetched together
    int start, end;                                // of this seat's claims
    atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t bell;
};

static struct seat seats[MAX_THREADS];
static _Alignas(2 * LINE_BYTES) atomic_int unfinished;
static _Alignas(2 * LINE_BYTES) struct {
    const struct task *task;
    ptrdiff_t items_per_claim;
    int seats;
} phase;
static atomic_bool borrowed;
static int team_size = 1; // only the borrower touches it

static void furnish(struct seat *seat) {
    *seat = (struct seat){.lock = PTHREAD_MUTEX_INITIALIZER, .bell = PTHREAD_COND_INITIALIZER};
}

// Spins, then sleeps. `asleep` and the counter are sequentially consistent, so either the sleeper sees
// the counter change, or `wake` sees it asleep.
static void wait_until(struct seat *seat, atomic_int *counter, bool zero) {
    for (int i = 0; i < SPINS; i++, relax())
        if ((atomic_load_explicit(counter, memory_order_relaxed) == 0) == zero)
            break;
    if ((atomic_load(counter) == 0) == zero)
        return;
    pthread_mutex_lock(&seat->lock);
    atomic_store(&seat->asleep, true);
    while ((atomic_load(counter) == 0) != zero)
        pthread_cond_wait(&seat->bell, &seat->lock);
    atomic_store(&seat->asleep, false);
    pthread_mutex_unlock(&seat->lock);
}

static void wake(struct seat *seat) {
    if (!atomic_load(&seat->asleep))
        return;
    pthread_mutex_lock(&seat->lock); // by now the sleeper is inside its wait
    pthread_mutex_unlock(&seat->lock);
    pthread_cond_signal(&seat->bell);
}

// Runs what is left of one seat's range, and counts the claims.
static int drain(struct seat *range, int seat) {
    int done = 0, left = atomic_load_explicit(&range->unclaimed, memory_order_relaxed);
    while (left > 0)
        if (atomic_compare_exchange_weak_explicit(&range->unclaimed, &left, left - 1, memory_order_acquire,
                                                  memory_order_relaxed)) {
            int claim = phase.task->backwards ? range->start + left - 1 : range->end - left;
            ptrdiff_t first = claim * phase.items_per_claim;
            phase.task->run(phase.task, seat, first, min(first + phase.items_per_claim, phase.task->items));
            done++, left--;
        }
    return done;
}

static void take_part(int seat) {
    int done = drain(&seats[seat], seat);
    if (seat > 0 && done == 0) // too late: the phase may be over, and the next one may not be for this seat
        return;
    for (int i = 1; i < phase.seats; i++)
        done += drain(&seats[(seat + i) % phase.seats], seat);
    if (atomic_fetch_sub(&unfinished, done) == done && seat > 0)
        wake(&seats[0]);
}

void team_share(const struct task *task, int count) {
    assert(atomic_load(&borrowed) && 1 <= count && count <= team_size);
    phase.task = task;
    phase.seats = count = (int)min(count, task->items);
    phase.items_per_claim = ceil_div(task->items, count * CLAIMS_PER_SEAT);
    int claims = (int)ceil_div(task->items, phase.items_per_claim);
    atomic_store_explicit(&unfinished, claims, memory_order_relaxed);
    for (int i = 0, start = 0; i < count; i++) {
        int end = (claims * (i + 1) + count - 1) / count;
        seats[i].start = start, seats[i].end = end;
        atomic_store(&seats[i].unclaimed, end - start);
        start = end;
    }
    for (int i = 1; i < count; i++)
        wake(&seats[i]);
    take_part(0);
    wait_until(&seats[0], &unfinished, true);
}

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

static pthread_t opener;
static int (*end_idle_threads)(int); // omp_pause_resource_all, which a runtime from before 2019 lacks

// The caller that starts the team may be pinned to one core, as a camera's thread often is.
static void use_main_threads_cpus_too(void) {
#ifdef __linux__
    cpu_set_t own, mains;
    if (sched_getaffinity(0, sizeof own, &own) == 0 &&
        sched_getaffinity(getpid(), sizeof mains, &mains) == 0) {
        CPU_OR(&own, &own, &mains);
        sched_setaffinity(0, sizeof own, &own);
    }
#endif
}

// A new thread opens a parallel region that lasts as long as the team, so no caller meets OpenMP's
// barriers. If OpenMP grants fewer threads, the empty seats' ranges are taken by the others.
static void *open_region(void *workers) {
    use_main_threads_cpus_too();
#pragma omp parallel num_threads((int)(intptr_t)workers)
    {
        int seat = 1 + omp_get_thread_num();
        if (seat == 1) // all threads exist by now
            atomic_store(&unfinished, 0), wake(&seats[0]);
        while (wait_until(&seats[seat], &seats[seat].unclaimed, false), seats[seat].unclaimed != DISMISSED)
            take_part(seat);
    }
    if (end_idle_threads)
        end_idle_threads(1); // omp_pause_soft
    return NULL;
}

static void dismiss(void) {
    for (int i = 1; i < team_size; i++)
        atomic_store(&seats[i].unclaimed, DISMISSED), wake(&seats[i]);
    if (team_size > 1)
        pthread_join(opener, NULL);
    team_size = 1;
}

// LLVM's runtime registers its fork handlers on first use. Ours need it unlocked, so they must come later.
static void meet_openmp(void) {
    omp_get_max_threads();
    end_idle_threads = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
}

static void grow(int size) {
    size = (int)min(min(size, MAX_THREADS), omp_get_thread_limit());
    if (size <= team_size)
        return;
    dismiss();
    for (int i = 1; i < size; i++)
        furnish(&seats[i]);
    sigset_t all, old; // the workers leave signals to Python's threads
    sigfillset(&all);
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS), sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    atomic_store(&unfinished, 1);
    if (pthread_create(&opener, NULL, open_region, (void *)(intptr_t)(size - 1)) == 0) {
        wait_until(&seats[0], &unfinished, true);
        team_size = size;
    }
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

bool team_has_openmp(void) { return true; }
int team_openmp_threads(void) { return omp_get_max_threads(); }
void team_set_openmp_threads(int count) { omp_set_num_threads(count); }
int team_usable_cpus(void) { return omp_get_num_procs(); }

#else

static void dismiss(void) {}
static void meet_openmp(void) {}
static void grow(int size) { (void)size; }
bool team_has_openmp(void) { return false; }
int team_openmp_threads(void) { return 1; }
void team_set_openmp_threads(int count) { (void)count; }
int team_usable_cpus(void) { return 1; }

#endif

int team_borrow(int size) {
    if (atomic_exchange_explicit(&borrowed, true, memory_order_acquire))
        return 0;
    if (size > team_size)
        grow(size);
    return team_size;
}

void team_return(void) { atomic_store_explicit(&borrowed, false, memory_order_release); }

// Python warns of a fork with threads alive, and QEMU can't start any after one.
static void before_fork(void) {
    if (team_borrow(1))
        dismiss(), team_return();
}

// Also in a forked child, which inherits no threads, and starts a team of its own when it needs one.
static void start_alone(void) {
    furnish(&seats[0]);
    team_size = 1;
    atomic_store(&borrowed, false);
}

bool team_init(void) {
    start_alone();
    meet_openmp();
    return pthread_atfork(before_fork, NULL, start_alone) == 0;
}
