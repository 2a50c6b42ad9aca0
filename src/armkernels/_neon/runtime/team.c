// Each seat gets a range of a phase's items, so a thread keeps its rows from layer to layer. When its
// range is done it takes from the others'.
//
// A seat on a little core must never be the last to finish. So it gets only a range that it can finish in
// time, perhaps none, takes from no other's, and stops when a big seat is near its end.
//
// Ordering: the caller writes the phase, then each seat's `unclaimed`. A thread reads the phase only
// after it has claimed from that counter, and the phase can't end before it reports to `unfinished`.
// So a thread that was descheduled for many phases sees either nothing to claim, or the current one.
#include "team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "placement.h"
#include "region.h"
#include "simd/float_mode.h"
#include "simd/spin.h"

enum {
    CLAIMS_PER_SEAT = 32,  // at most: a phase's last claims then leave others idle for 3% of it
    DISMISSED = -1,        // as a seat's `unclaimed`
    LOOKS_PER_SECOND = 10, // at the CPUs that the workers should be on
};

struct seat {
    _Alignas(2 * LINE_BYTES) atomic_int unclaimed; // neighbouring lines are prefetched together
    int start, end;                                // of this seat's claims
    _Atomic(struct seat *) pacer;                  // for a little seat, that big one
    atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t bell;
};

static struct seat seats[MAX_THREADS];
static _Alignas(2 * LINE_BYTES) atomic_int unfinished;
static _Alignas(2 * LINE_BYTES) struct {
    const struct task *task;
    ptrdiff_t items_per_claim;
    int seats, big_seats;
    uint32_t float_mode; // the caller's
} phase;
static atomic_bool borrowed, review_due;
// Only the borrower touches these. A size that couldn't be had is not tried again at every call.
static int team_size, size_tried, big_seats;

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

static bool is_in_time(int seat) {
    struct seat *pacer = atomic_load_explicit(&seats[seat].pacer, memory_order_relaxed);
    return !pacer || atomic_load_explicit(&pacer->unclaimed, memory_order_relaxed) >= LITTLE_SLOWNESS - 1;
}

// Runs what is left of one seat's range, and counts the claims.
static int drain(struct seat *range, int seat) {
    int done = 0, left = atomic_load_explicit(&range->unclaimed, memory_order_relaxed);
    while (left > 0 && is_in_time(seat))
        if (atomic_compare_exchange_weak_explicit(&range->unclaimed, &left, left - 1, memory_order_acquire,
                                                  memory_order_relaxed)) {
            if (seat > 0 && done == 0)
                set_float_mode(phase.float_mode);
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
    for (int i = 1; i < phase.seats && seat < phase.big_seats; i++)
        done += drain(&seats[(seat + i) % phase.seats], seat);
    if (atomic_fetch_sub(&unfinished, done) == done && seat > 0)
        wake(&seats[0]);
}

void team_share(const struct task *task, int count) {
    assert(atomic_load(&borrowed) && 1 <= count && count <= team_size);
    phase.task = task;
    phase.float_mode = float_mode();
    count = (int)min(count, task->items);
    phase.items_per_claim = ceil_div(task->items, count * CLAIMS_PER_SEAT);
    int claims = (int)ceil_div(task->items, phase.items_per_claim);
    int big = phase.big_seats = (int)min(count, big_seats), little = count - big;
    int each = little ? claims / (LITTLE_SLOWNESS * big + little) : 0, of_big = claims - each * little;
    phase.seats = count = each ? count : big;
    atomic_store_explicit(&unfinished, claims, memory_order_relaxed);
    for (int i = 0, start = 0; i < count; i++) {
        int end = i < big ? (of_big * (i + 1) + big - 1) / big : start + each;
        seats[i].start = start, seats[i].end = end;
        atomic_store(&seats[i].unclaimed, end - start);
        start = end;
    }
    for (int i = 1; i < count; i++)
        wake(&seats[i]);
    take_part(0);
    wait_until(&seats[0], &unfinished, true);
}

static void work(int seat) {
    while (wait_until(&seats[seat], &seats[seat].unclaimed, false), seats[seat].unclaimed != DISMISSED)
        take_part(seat);
}

static void dismiss(void) {
    for (int i = 1; i < team_size; i++)
        atomic_store(&seats[i].unclaimed, DISMISSED), wake(&seats[i]);
    if (team_size > 1)
        region_close();
    team_size = size_tried = 1;
}

static void place_workers(void) {
    big_seats = placement_big_seats(team_size);
    for (int i = 1; i < team_size; i++) {
        seats[i].pacer = i < big_seats ? NULL : &seats[i % big_seats];
        placement_move(region_thread(i), i, team_size);
    }
}

static void grow(int size) {
    dismiss();
    for (int i = 1; i < size; i++)
        furnish(&seats[i]);
    placement_look();
    team_size = 1 + region_open(size - 1, work);
    size_tried = size;
    place_workers();
}

// Linux doesn't announce a change of affinity, and asking takes system calls. Its coarse clock takes none.
static bool time_to_look(void) {
#ifdef CLOCK_MONOTONIC_COARSE
    static int64_t last;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t tick = (int64_t)now.tv_sec * LOOKS_PER_SECOND + now.tv_nsec / (1000000000 / LOOKS_PER_SECOND);
    if (tick != last)
        return last = tick, true;
#endif
    return false;
}

static bool take(void) { return !atomic_exchange_explicit(&borrowed, true, memory_order_acquire); }

int team_borrow(int size, bool may_look) {
    if (!take())
        return 0;
    bool review =
        atomic_load_explicit(&review_due, memory_order_relaxed) && atomic_exchange(&review_due, false);
    if (review)
        size_tried = team_size;
    size = (int)min(size, MAX_THREADS);
    if (size > size_tried)
        grow(size);
    else if (team_size > 1 && (review || (may_look && time_to_look())) && (placement_look() || review))
        place_workers();
    return team_size;
}

void team_return(void) { atomic_store_explicit(&borrowed, false, memory_order_release); }

void team_review(void) {
    atomic_store(&review_due, true);
    if (team_borrow(1, true)) // otherwise the next borrower does it
        team_return();
}

// Python warns of a fork with threads alive, and QEMU can't start any after one.
static void before_fork(void) {
    if (take())
        dismiss(), team_return();
}

// Also in a forked child, which inherits no threads, and starts a team of its own when it needs one.
static void start_alone(void) {
    furnish(&seats[0]);
    team_size = size_tried = 1;
    atomic_store(&borrowed, false);
}

bool team_init(void) {
    start_alone();
    region_init();
    return pthread_atfork(before_fork, NULL, start_alone) == 0;
}

#ifdef _OPENMP
#include <omp.h>

bool team_has_openmp(void) { return true; }
int team_openmp_threads(void) { return omp_get_max_threads(); }
void team_set_openmp_threads(int count) { omp_set_num_threads(count); }
int team_usable_cpus(void) { return omp_get_num_procs(); }

#else

bool team_has_openmp(void) { return false; }
int team_openmp_threads(void) { return 1; }
void team_set_openmp_threads(int count) { (void)count; }
int team_usable_cpus(void) { return 1; }

#endif
