/* QEMU user-mode plugin: counts executed blocks, simulates the caches, and keeps a clock for each thread.
 *
 * The guest marks a measurement by closing descriptors that cannot exist (see ../meter.py). At its start and
 * its end the probe writes a report to the pipe REPORTS: a line of totals, then one line "COUNT HEX HEX ..."
 * for each block that ran, then an empty line. After the first, it reads each block's cycles from PRICES.
 *
 * While simulating, one thread runs at a time: the one whose clock is furthest behind, until the end of the
 * current slice. So threads interleave as on separate cores, and waiting costs what it would there.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Debian 12 ships no qemu-plugin.h, so QEMU 7.2's entry points are declared here. */
typedef uint64_t plugin_id;
struct tb;
struct insn;
typedef void syscall_cb(plugin_id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t, uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct tb *));
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, syscall_cb *);
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin_id, void (*)(plugin_id, unsigned, int64_t, int64_t));
void qemu_plugin_register_vcpu_tb_exec_cb(struct tb *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(struct insn *, void (*)(unsigned, uint32_t, uint64_t, void *), int, int,
                                      void *);
size_t qemu_plugin_tb_n_insns(const struct tb *);
struct insn *qemu_plugin_tb_get_insn(const struct tb *, size_t);
size_t qemu_plugin_insn_size(const struct insn *);
bool qemu_plugin_mem_is_store(uint32_t);
const void *qemu_plugin_insn_data(const struct insn *);
uint64_t qemu_plugin_insn_vaddr(const struct insn *);
void *qemu_plugin_insn_haddr(const struct insn *);
int qemu_plugin_version = 1;

enum { MARK_WARM = 0x7a5c0001, MARK_BEGIN, MARK_END };
enum { NO_REGS = 0, READS_AND_WRITES = 3, LINE_BITS = 6, DIRTY = 1, MAX_THREADS = 256 };
enum { HEX_CHARS = 9 }; /* of one instruction: a space and up to four bytes */
enum { NO_FUTEX = 1 };  /* what a thread sleeps on when only time will wake it */

/* Cycles. All but the first are estimates for Cortex-A cores under Linux, not measurements. */
enum { SLICE = 10000, HANDOVER = 10, HARSH_HANDOVER = 60, SYSCALL = 2000, WAKE_UP = 30000 };
enum { BIG_CORES = 0x0f }; /* as a mask */
enum { PAGE_LINES = 64, WRITE_STREAMS = 8, STREAMING_AFTER = 4 };

struct block {
    struct block *next;
    uint64_t count;
    double cycles;
    char hex[];
};

/* Each set lists its lines, most recently used first, as (line number << 1) | DIRTY. */
struct cache {
    unsigned sets, ways;
    uint64_t *slots;
};

/* A run of stores to consecutive lines. */
struct stream {
    uint64_t next, length;
};

struct thread {
    double clock, stalled; /* `stalled` is this slice's time on the bus */
    double slowness;       /* of the cores that it is kept to */
    pid_t id;
    bool ready;
    uint64_t sleeps_on, wakes, affinity_mask; /* what its system call is about */
    struct cache l1;
    struct stream streams[WRITE_STREAMS];
    unsigned oldest_stream;
    pthread_cond_t turn;
};

static struct block *blocks;
static struct cache last_level;
static unsigned l1_kib, l1_ways, cores, is_32_bit, harsh;
static double dram_line_cycles, l1_miss_cycles, little_slowness;
static char *guest_base;
static FILE *reports, *prices;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woke = PTHREAD_COND_INITIALIZER;
static struct thread threads[MAX_THREADS], *team[MAX_THREADS], *volatile running;
static __thread struct thread *self __attribute__((tls_model("initial-exec")));
static unsigned thread_count, team_size, most_ready;
static volatile bool simulating;
static uint64_t l1_misses, dram_lines, sleeps, awoken;
static double slice_end, started, bus_cycles;

/* Caches */

static struct cache new_cache(unsigned kib, unsigned ways) {
    unsigned lines = kib * 1024 >> LINE_BITS;
    return (struct cache){lines / ways, ways, calloc(lines, sizeof(uint64_t))};
}

/* Makes `line` the most recent of its set. *old is the slot that it had, or on a miss displaced. */
static bool touch(struct cache *cache, uint64_t line, uint64_t dirty, uint64_t *old) {
    uint64_t *set = cache->slots + (uint32_t)line % cache->sets * cache->ways;
    unsigned way = 0;
    while (way + 1 < cache->ways && set[way] >> 1 != line)
        way++;
    bool hit = set[way] >> 1 == line;
    *old = set[way];
    uint64_t slot = (hit ? set[way] : line << 1) | dirty;
    for (; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = slot;
    return hit;
}

static uint64_t mixed(uint64_t x) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

/* Like `touch`, but pages lie anywhere in physical memory, and a miss displaces any line of its set. */
static bool touch_at_random(struct cache *cache, uint64_t line, uint64_t dirty, uint64_t *old) {
    static uint64_t misses;
    uint64_t physical = mixed(line / PAGE_LINES) * PAGE_LINES + line % PAGE_LINES;
    uint64_t *set = cache->slots + physical % cache->sets * cache->ways;
    for (unsigned way = 0; way < cache->ways; way++) {
        if (set[way] >> 1 == line) {
            set[way] |= dirty;
            return true;
        }
    }
    uint64_t *victim = set + mixed(++misses) % cache->ways;
    *old = *victim;
    *victim = line << 1 | dirty;
    return false;
}

/* Whether a store continues a run that is long enough for its lines to be written without being read. */
static bool is_streaming(uint64_t line) {
    for (struct stream *stream = self->streams; stream < self->streams + WRITE_STREAMS; stream++) {
        if (stream->next == line) {
            stream->next++;
            return ++stream->length > STREAMING_AFTER;
        }
    }
    self->streams[self->oldest_stream++ % WRITE_STREAMS] = (struct stream){line + 1, 1};
    return false;
}

static void use_bus(void) {
    dram_lines++;
    self->clock += dram_line_cycles;
    self->stalled += dram_line_cycles;
}

static bool touch_last_level(uint64_t line, uint64_t dirty) {
    uint64_t old;
    bool hit = (harsh ? touch_at_random : touch)(&last_level, line, dirty, &old);
    if (!hit && old & DIRTY)
        use_bus();
    return hit;
}

/* Other cores give up a line that this one writes, and write back one that it reads. */
static void snoop(uint64_t line, bool store) {
    for (unsigned i = 0; i < team_size; i++) {
        struct cache *l1 = &team[i]->l1;
        uint64_t *set = l1->slots + (uint32_t)line % l1->sets * l1->ways;
        for (unsigned way = 0; way < l1->ways && team[i] != self; way++) {
            if (set[way] >> 1 != line)
                continue;
            if (set[way] & DIRTY) {
                self->clock += harsh ? HARSH_HANDOVER : HANDOVER;
                touch_last_level(line, DIRTY);
            }
            set[way] = store ? 0 : line << 1;
        }
    }
}

/* Unless harsh, a store that misses fetches nothing: Cortex-A cores stream full-line writes. */
static void on_access(unsigned cpu, uint32_t info, uint64_t address, void *unused) {
    if (!simulating || running != self)
        return;
    uint64_t line = address >> LINE_BITS, old;
    bool store = qemu_plugin_mem_is_store(info), hit = touch(&self->l1, line, store, &old);
    if (team_size > 1 && (!hit || (store && !(old & DIRTY))))
        snoop(line, store);
    if (hit)
        return;
    l1_misses++;
    self->clock += l1_miss_cycles;
    if (old & DIRTY)
        touch_last_level(old >> 1, DIRTY);
    bool fetches = !store || (harsh && !is_streaming(line));
    if (fetches && !touch_last_level(line, 0))
        use_bus();
}

/* Turns. All of these hold the lock. */

static void meet(void) {
    if (self)
        return;
    if (thread_count == MAX_THREADS)
        abort();
    self = &threads[thread_count++];
    self->id = gettid(), self->slowness = 1;
    self->l1 = new_cache(l1_kib, l1_ways);
    pthread_cond_init(&self->turn, NULL);
}

/* The cores share one bus. Each is taken to wait for all the others' traffic, which fits the
 * published timings better than any overlap does. The busiest core's is on its clock already. */
static void end_slice(void) {
    double all = 0, most = 0;
    for (unsigned i = 0; i < team_size; i++) {
        all += team[i]->stalled;
        most = team[i]->stalled > most ? team[i]->stalled : most;
        team[i]->stalled = 0;
    }
    bus_cycles += all - most;
    slice_end += SLICE;
}

static void choose_next(void) {
    struct thread *next = NULL;
    unsigned ready = 0;
    for (unsigned i = 0; i < team_size; i++) {
        ready += team[i]->ready;
        if (team[i]->ready && (!next || team[i]->clock < next->clock))
            next = team[i];
    }
    most_ready = ready > most_ready ? ready : most_ready;
    while (next && next->clock >= slice_end)
        end_slice();
    running = next;
    if (next && next != self)
        pthread_cond_signal(&next->turn);
}

static void join(double delay) {
    unsigned i = 0;
    while (i < team_size && team[i] != self)
        i++;
    if (i == team_size)
        team[team_size++] = self;
    double now = (running ? running->clock : slice_end - SLICE) + delay;
    self->clock = self->clock > now ? self->clock : now;
    self->ready = true;
    if (!running)
        choose_next();
}

static void take_turn(void) {
    pthread_mutex_lock(&lock);
    meet();
    if (simulating && running == self)
        choose_next();
    else if (simulating && !self->ready)
        join(0);
    while (simulating && running != self)
        pthread_cond_wait(&self->turn, &lock);
    pthread_mutex_unlock(&lock);
}

static void on_block(unsigned cpu, void *data) {
    if (!simulating)
        return;
    if (!self || running != self || self->clock >= slice_end)
        take_turn();
    struct block *block = data;
    block->count++;
    self->clock += block->cycles * self->slowness;
}

static void on_translate(plugin_id id, struct tb *tb) {
    size_t n = qemu_plugin_tb_n_insns(tb);
    struct block *block = calloc(1, sizeof *block + HEX_CHARS * n + 1);
    char *hex = block->hex;
    for (size_t i = 0; i < n; i++) {
        struct insn *insn = qemu_plugin_tb_get_insn(tb, i);
        size_t size = qemu_plugin_insn_size(insn);
        const uint8_t *bytes = qemu_plugin_insn_data(insn);
        if (!blocks && i == 0)
            guest_base = (char *)qemu_plugin_insn_haddr(insn) - qemu_plugin_insn_vaddr(insn);
        *hex++ = ' ';
        for (size_t b = 0; b < size; b++)
            hex += sprintf(hex, "%02x", bytes[b]);
        qemu_plugin_register_vcpu_mem_cb(insn, on_access, NO_REGS, READS_AND_WRITES, NULL);
    }
    block->cycles = n;
    block->next = blocks;
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, NO_REGS, block);
}

/* Marks */

static void report(const char *kind, struct block *first) {
    fprintf(reports, "%s %" PRIu64 " %" PRIu64 " %.0f %.0f %" PRIu64 " %u\n", kind, l1_misses, dram_lines,
            self->clock - started, bus_cycles, sleeps, most_ready);
    for (struct block *b = first; b; b = b->next)
        if (b->count)
            fprintf(reports, "%" PRIu64 "%s\n", b->count, b->hex);
    fputs("\n", reports);
    fflush(reports);
}

static void on_mark(uint64_t mark) {
    struct block *first = blocks;
    if (mark == MARK_WARM) {
        team_size = 0;
        running = NULL;
        for (unsigned i = 0; i < thread_count; i++)
            threads[i].ready = false;
        simulating = true;
        join(0);
        return;
    }
    report(mark == MARK_BEGIN ? "warm" : "measured", first);
    for (struct block *b = first; b; b->count = 0, b = b->next)
        if (b->count && mark == MARK_BEGIN && fscanf(prices, "%lf", &b->cycles) != 1)
            abort();
    l1_misses = dram_lines = sleeps = most_ready = 0;
    bus_cycles = 0;
    started = self->clock;
    simulating = mark == MARK_BEGIN;
    for (unsigned i = 0; i < thread_count && !simulating; i++)
        pthread_cond_signal(&threads[i].turn);
}

/* System calls */

enum call { OTHER, CLOSE, FUTEX, PAUSE, GET_AFFINITY, SET_AFFINITY };

static enum call kind_on_aarch64(int64_t number) {
    switch (number) {
    case 57: return CLOSE;
    case 98: return FUTEX;
    case 122: return SET_AFFINITY;
    case 123: return GET_AFFINITY;
    case 72:                /* pselect6 */
    case 73:                /* ppoll */
    case 93:                /* exit */
    case 101:               /* nanosleep */
    case 115: return PAUSE; /* clock_nanosleep */
    default: return OTHER;
    }
}

static enum call kind_on_arm(int64_t number) {
    switch (number) {
    case 6: return CLOSE;
    case 240:
    case 422: return FUTEX; /* with 32-bit and 64-bit times */
    case 241: return SET_AFFINITY;
    case 242: return GET_AFFINITY;
    case 1:                 /* exit */
    case 162:               /* nanosleep */
    case 168:               /* poll */
    case 265:               /* clock_nanosleep */
    case 335:               /* pselect6 */
    case 336:               /* ppoll */
    case 407: return PAUSE; /* clock_nanosleep_time64 */
    default: return OTHER;
    }
}

static void on_syscall(plugin_id id, unsigned cpu, int64_t number, uint64_t a1, uint64_t a2, uint64_t a3,
                       uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
    enum call call = is_32_bit ? kind_on_arm(number) : kind_on_aarch64(number);
    int op = a2 & FUTEX_CMD_MASK;
    if (is_32_bit) {
        a1 = (uint32_t)a1;
        a3 = (uint32_t)a3;
    }
    pthread_mutex_lock(&lock);
    meet();
    if (call == CLOSE && a1 >= MARK_WARM && a1 <= MARK_END)
        on_mark(a1);
    else if (simulating && cores > 1)
        self->clock += SYSCALL;
    if (call == GET_AFFINITY && cores > 1)
        self->affinity_mask = a3;
    for (unsigned i = 0; call == SET_AFFINITY && little_slowness && i < thread_count; i++)
        if (threads[i].id == (pid_t)a1)
            threads[i].slowness = guest_base[a3] & BIG_CORES ? 1 : little_slowness;
    if (call == FUTEX && (op == FUTEX_WAKE || op == FUTEX_WAKE_BITSET) && simulating) {
        uint64_t sleepers = 0;
        for (unsigned i = 0; i < thread_count; i++)
            sleepers += threads[i].sleeps_on == a1;
        self->wakes = awoken + (sleepers < (uint32_t)a3 ? sleepers : (uint32_t)a3);
    }
    bool waits = call == FUTEX && (op == FUTEX_WAIT || op == FUTEX_WAIT_BITSET) &&
                 (!simulating || *(uint32_t *)(guest_base + a1) == (uint32_t)a3);
    if (waits || call == PAUSE) {
        self->sleeps_on = waits ? a1 : NO_FUTEX;
        self->ready = false;
        sleeps++;
        if (simulating && running == self)
            choose_next();
    }
    pthread_mutex_unlock(&lock);
}

static void on_return(plugin_id id, unsigned cpu, int64_t number, int64_t result) {
    if (!self)
        return;
    pthread_mutex_lock(&lock);
    if (self->affinity_mask && result > 0) { /* the board's cores, not this machine's */
        memset(guest_base + self->affinity_mask, 0, result);
        guest_base[self->affinity_mask] = (1 << cores) - 1;
    }
    if (self->sleeps_on) {
        awoken++;
        if (simulating)
            join(WAKE_UP);
        pthread_cond_broadcast(&woke);
    }
    /* The clock stands still until those whom this call woke are back, however busy this machine is. */
    struct timespec limit = {time(NULL) + 2};
    while (awoken < self->wakes && pthread_cond_timedwait(&woke, &lock, &limit) == 0) {
    }
    self->sleeps_on = self->wakes = self->affinity_mask = 0;
    pthread_mutex_unlock(&lock);
}

/* Arguments: reports=PIPE,prices=PIPE,l1=KIB:WAYS,ll=KIB:WAYS,line=CYCLES,miss=CYCLES,harsh=0|1,
 * cores=N,little=SLOWNESS,arm32=0|1 */
int qemu_plugin_install(plugin_id id, const void *info, int argc, char **argv) {
    unsigned kib, ways;
    for (int i = 0; i < argc; i++) {
        if (strncmp(argv[i], "reports=", 8) == 0)
            reports = fopen(argv[i] + 8, "we");
        if (strncmp(argv[i], "prices=", 7) == 0)
            prices = fopen(argv[i] + 7, "re");
        if (sscanf(argv[i], "ll=%u:%u", &kib, &ways) == 2)
            last_level = new_cache(kib, ways);
        sscanf(argv[i], "l1=%u:%u", &l1_kib, &l1_ways);
        sscanf(argv[i], "line=%lf", &dram_line_cycles);
        sscanf(argv[i], "miss=%lf", &l1_miss_cycles);
        sscanf(argv[i], "harsh=%u", &harsh);
        sscanf(argv[i], "cores=%u", &cores);
        sscanf(argv[i], "little=%lf", &little_slowness);
        sscanf(argv[i], "arm32=%u", &is_32_bit);
    }
    if (!reports || !prices || !l1_kib || !last_level.slots)
        return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, on_return);
    return 0;
}
