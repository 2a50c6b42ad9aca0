#define _GNU_SOURCE // for RTLD_DEFAULT and syscall
#include "headroom.h"

#ifdef _OPENMP
#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif
#ifdef __GLIBC__
#include <execinfo.h>
#endif

enum {
    GCC_RECORD_BYTES = 256 << 10,   // more than the runtime allocates for a thread, beside its stack
    LLVM_RECORD_BYTES = 2 << 20,    // likewise
    LLVM_STAGGER_BYTES = 256 << 10, // its stacks grow a little from each thread to the next
    PAUSE_MICROSECONDS = 50,
    MOST_PAUSES = 2000, // a debugger can hold a thread that has ended for ever
};

static size_t (*llvm_stack_bytes)(void); // NULL with GCC's runtime
static size_t gcc_stack_bytes;           // 0 for the system's default

// Reads OMP_STACKSIZE's format: a number, then perhaps B, K, M or G. Returns false if unset or invalid.
static bool read_size(const char *variable, size_t *bytes) {
    static const char units[] = "bkmg";
    const char *text = getenv(variable);
    if (!text)
        return false;
    char *end, unit = 'k';
    unsigned long number = strtoul(text, &end, 10);
    if (end == text)
        return false;
    for (int letters = 0; *end; end++)
        if (!isspace((unsigned char)*end))
            unit = letters++ ? '?' : (char)tolower((unsigned char)*end);
    const char *found = strchr(units, unit);
    return found && !__builtin_mul_overflow(number, (size_t)1 << 10 * (found - units), bytes);
}

void headroom_init(void) {
    llvm_stack_bytes = dlsym(RTLD_DEFAULT, "kmp_get_stacksize_s");
    size_t bytes;
    if (read_size("OMP_STACKSIZE", &bytes) || read_size("GOMP_STACKSIZE", &bytes) ||
        read_size("OMP_STACKSIZE_ALL", &bytes))
        gcc_stack_bytes = bytes;
#ifdef __GLIBC__
    // OpenMP's threads end by pthread_exit, which aborts if it has no memory to load the unwinder. This loads
    // it.
    backtrace(&(void *){NULL}, 1);
#endif
}

#ifdef __linux__
int this_thread(void) { return (int)syscall(SYS_gettid); }
static bool exists(int thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }
#else
int this_thread(void) { return 0; }
static bool exists(int thread) { return (void)thread, false; }
#endif

// Linux counts a thread against its limits for a moment after pthread_join returns: until its id is gone.
static int await_gone(const int threads[], int count) {
    int gone = 0, pauses = 0;
    for (int i = 0; i < count; i++) {
        while (exists(threads[i]) && pauses++ < MOST_PAUSES)
            usleep(PAUSE_MICROSECONDS);
        gone += !exists(threads[i]);
    }
    return gone;
}

void headroom_await_region(const int threads[], int count) {
    await_gone(threads, llvm_stack_bytes ? 1 : count); // LLVM's runtime keeps its own for the next region
}

static size_t record_bytes(void) { return llvm_stack_bytes ? LLVM_RECORD_BYTES : GCC_RECORD_BYTES; }

static void *map_records(void) {
    return mmap(NULL, record_bytes(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

bool headroom_for_self(void) {
    void *records = map_records();
    return records != MAP_FAILED && munmap(records, record_bytes()) == 0;
}

struct stand_in {
    pthread_t handle;
    pthread_mutex_t *gate;
    int *id;
    void *records;
};

static void *stand_in(void *argument) {
    struct stand_in *self = argument;
    *self->id = this_thread();
    pthread_mutex_lock(self->gate);
    pthread_mutex_unlock(self->gate);
    return NULL;
}

static bool start(struct stand_in *thread, const pthread_attr_t *attributes) {
    if ((thread->records = map_records()) == MAP_FAILED)
        return false;
    if (pthread_create(&thread->handle, attributes, stand_in, thread) == 0)
        return true;
    munmap(thread->records, record_bytes());
    return false;
}

int headroom_for_threads(int wanted) {
    void *own_records = wanted > 0 ? map_records() : MAP_FAILED;
    if (own_records == MAP_FAILED)
        return 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    // A size that is refused leaves the default, as it does in the runtimes.
    pthread_attr_setstacksize(&attributes,
                              llvm_stack_bytes ? llvm_stack_bytes() + LLVM_STAGGER_BYTES : gcc_stack_bytes);
    struct stand_in threads[wanted];
    int ids[wanted], count = 0;
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&gate);
    for (; count < wanted; count++) {
        threads[count] = (struct stand_in){.gate = &gate, .id = &ids[count]};
        if (!start(&threads[count], &attributes))
            break;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i].handle, NULL);
        munmap(threads[i].records, record_bytes());
    }
    munmap(own_records, record_bytes());
    pthread_attr_destroy(&attributes);
    return await_gone(ids, count);
}

#endif
