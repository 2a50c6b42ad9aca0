#define _GNU_SOURCE // for RTLD_DEFAULT
#include "region.h"

#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#include <signal.h>
#include <unistd.h>

#include "headroom.h"
#include "placement.h"

// Not every runtime or C library has these.
static int (*end_idle_threads)(int);                            // since 2019
static int (*at_thread_exit)(void (*)(void *), void *, void *); // glibc's

static struct region {
    pthread_mutex_t lock; // over what the new threads write
    pthread_cond_t bell;
    pthread_t opener;
    void (*work)(int number);
    int wanted, arrived;
    bool settled; // no more threads will arrive
    int threads[MAX_THREADS];
} region;

// With the lock held.
static void settle(void) {
    region.settled = true;
    pthread_cond_signal(&region.bell);
}

static void arrive(int number, int size) {
    pthread_mutex_lock(&region.lock);
    region.threads[number] = this_thread();
    if (++region.arrived == size)
        settle();
    pthread_mutex_unlock(&region.lock);
}

// Others can take the headroom after it was measured, and then GCC's runtime calls exit. That begins with the
// calling thread's destructors, as C++ requires, so one that never returns keeps the process alive. The
// threads that did start stay asleep in the runtime.
static void stop_exit(void *unused) {
    (void)unused;
    pthread_mutex_lock(&region.lock);
    bool exiting = !region.settled; // otherwise only the thread is ending
    if (exiting)
        settle();
    pthread_mutex_unlock(&region.lock);
    while (exiting)
        pause();
}

static void *open_region(void *unused) {
    pthread_mutex_lock(&region.lock); // until headroom_start_opener has returned
    pthread_mutex_unlock(&region.lock);
    if (at_thread_exit)
        at_thread_exit(stop_exit, NULL, &region); // the last argument tells the library to keep loaded
    placement_move(0, 1, 1 + region.wanted);      // OMP_DYNAMIC counts this thread's CPUs
    int size = 1 + headroom_for_threads(region.wanted - 1);
#pragma omp parallel num_threads(size)
    {
        int number = 1 + omp_get_thread_num();
        arrive(number, omp_get_num_threads());
        region.work(number);
    }
    if (end_idle_threads)
        end_idle_threads(1); // omp_pause_soft
    return unused;
}

static bool start_opener(void) {
    sigset_t all, old; // the workers leave signals to Python's threads
    sigfillset(&all);
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS), sigdelset(&all, SIGILL);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = headroom_start_opener(&region.opener, open_region);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
}

int region_open(int size, void (*work)(int number)) {
    region = (struct region){.lock = PTHREAD_MUTEX_INITIALIZER, .bell = PTHREAD_COND_INITIALIZER};
    region.work = work;
    region.wanted = (int)min(size, omp_get_thread_limit() - 1); // the limit counts the caller
    pthread_mutex_lock(&region.lock);
    if (region.wanted > 0 && start_opener())
        while (!region.settled)
            pthread_cond_wait(&region.bell, &region.lock);
    pthread_mutex_unlock(&region.lock);
    return region.arrived;
}

void region_close(void) {
    pthread_join(region.opener, NULL);
    headroom_await_region(region.threads + 1, region.arrived);
}

int region_thread(int number) { return region.threads[number]; }

void region_init(void) {
    omp_get_max_threads(); // LLVM's runtime registers its fork handlers on first use. Ours need it unlocked
    end_idle_threads = dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
    at_thread_exit = dlsym(RTLD_DEFAULT, "__cxa_thread_atexit_impl");
    headroom_init();
}

#else

void region_init(void) {}
int region_open(int size, void (*work)(int number)) { return (void)size, (void)work, 0; }
void region_close(void) {}
int region_thread(int number) { return (void)number, 0; }

#endif
