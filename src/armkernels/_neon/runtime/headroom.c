#define _GNU_SOURCE // for RTLD_DEFAULT and syscall
#include "headroom.h"

#ifdef _OPENMP
#include <ctype.h>
#include <dlfcn.h>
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
    GCC_RECORD_BYTES = 256 << 10, // more than the runtime allocates for a thread, beside its stack
    LLVM_RECORD_BYTES = 8 << 20,
    // LLVM's threads call malloc while others are still to start, and glibc then reserves a heap for each.
    LLVM_HEAP_BYTES = sizeof(long) == 8 ? 128 << 20 : 2 << 20,
    LLVM_STAGGER_BYTES = 256 << 10, // its stacks grow a little from each thread to the next
    LEAST_STACK_BYTES = 64 << 10,   // a few times what the deepest kernel takes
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

// Counts against every limit on memory, but takes none. Returns NULL if it is refused.
static void *hold(size_t bytes) {
    void *room =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room == MAP_FAILED ? NULL : room;
}

bool headroom_start_opener(pthread_t *handle, void *(*run)(void *)) {
    void *room = hold(record_bytes());
    if (!room)
        return false;
    bool started = pthread_create(handle, NULL, run, NULL) == 0;
    munmap(room, record_bytes());
    return started;
}

struct stand_in {
    pthread_t handle;
    pthread_mutex_t *gate;
    int *id;
    void *room;
};

static void *stand_in(void *argument) {
    struct stand_in *self = argument;
    *self->id = this_thread();
    pthread_mutex_lock(self->gate);
    pthread_mutex_unlock(self->gate);
    return NULL;
}

// Returns how many ran at once, and gives their ids.
static int rehearse(int wanted, const pthread_attr_t *attributes, int ids[]) {
    size_t bytes = record_bytes() + (llvm_stack_bytes ? LLVM_HEAP_BYTES : 0);
    struct stand_in threads[wanted];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&gate);
    int count = 0;
    for (void *room; count < wanted && (room = hold(bytes)); count++) {
        threads[count] = (struct stand_in){.gate = &gate, .id = &ids[count], .room = room};
        if (pthread_create(&threads[count].handle, attributes, stand_in, &threads[count]) != 0) {
            munmap(room, bytes);
            break;
        }
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i].handle, NULL);
        munmap(threads[i].room, bytes);
    }
    return count;
}

int headroom_for_threads(int wanted) {
    void *openers_room = wanted > 0 ? hold(record_bytes()) : NULL;
    if (!openers_room)
        return 0;
    size_t stack = llvm_stack_bytes ? llvm_stack_bytes() : gcc_stack_bytes;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack); // a refusal leaves the default, as it does in the runtimes
    pthread_attr_getstacksize(&attributes, &stack);
    if (llvm_stack_bytes)
        pthread_attr_setstacksize(&attributes, stack + LLVM_STAGGER_BYTES);
    int ids[wanted], count = stack < LEAST_STACK_BYTES ? 0 : rehearse(wanted, &attributes, ids);
    pthread_attr_destroy(&attributes);
    munmap(openers_room, record_bytes());
    return await_gone(ids, count);
}

#endif
