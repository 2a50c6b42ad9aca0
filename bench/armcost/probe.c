/* QEMU user-mode plugin: counts executed blocks and simulates two cache levels.
 *
 * The guest marks a measurement by closing descriptors that cannot exist (see ../meter.py).
 * Each measurement appends to OUT a line "region L1_MISSES DRAM_TRANSFERS", in
 * 64-byte lines, then one line "COUNT HEX HEX ..." for each block that ran.
 * The counters have no locks: the guest must compute on one thread.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNUSED __attribute__((unused))

/* Debian 12 ships no qemu-plugin.h, so QEMU 7.2's entry points are declared here. */
typedef uint64_t plugin_id;
struct tb;
struct insn;
typedef void syscall_cb(plugin_id, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t, uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, void (*)(plugin_id, struct tb *));
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, syscall_cb *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct tb *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_mem_cb(struct insn *, void (*)(unsigned, uint32_t, uint64_t, void *), int, int,
                                      void *);
size_t qemu_plugin_tb_n_insns(const struct tb *);
struct insn *qemu_plugin_tb_get_insn(const struct tb *, size_t);
size_t qemu_plugin_insn_size(const struct insn *);
bool qemu_plugin_mem_is_store(uint32_t);
const void *qemu_plugin_insn_data(const struct insn *);
int qemu_plugin_version = 1;

enum { MARK_WARM = 0x7a5c0001, MARK_BEGIN, MARK_END };
enum { NO_REGS = 0, READS_AND_WRITES = 3, LINE_BITS = 6, DIRTY = 1 };
enum { HEX_CHARS = 9 }; /* of one instruction: a space and up to four bytes */

struct block {
    struct block *next;
    uint64_t count;
    char hex[];
};

/* Each set lists its lines, most recently used first, as (line number << 1) | DIRTY. */
struct cache {
    unsigned sets, ways;
    uint64_t *slots;
};

static struct block *blocks;
static struct cache l1, last_level;
static uint64_t l1_misses, dram_transfers;
static bool simulating;
static FILE *out;

/* Makes `line` the most recent of its set. On a miss, *evicted is the slot it displaced. */
static bool touch(struct cache *cache, uint64_t line, uint64_t dirty, uint64_t *evicted) {
    uint64_t *set = cache->slots + (line % cache->sets) * cache->ways;
    unsigned way = 0;
    while (way + 1 < cache->ways && set[way] >> 1 != line)
        way++;
    bool hit = set[way] >> 1 == line;
    *evicted = hit ? 0 : set[way];
    uint64_t slot = (hit ? set[way] : line << 1) | dirty;
    for (; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = slot;
    return hit;
}

static bool touch_last_level(uint64_t line, uint64_t dirty) {
    uint64_t evicted;
    bool hit = touch(&last_level, line, dirty, &evicted);
    dram_transfers += evicted & DIRTY;
    return hit;
}

/* A store that misses fetches nothing: Cortex-A cores stream full-line writes. */
static void on_access(UNUSED unsigned cpu, uint32_t info, uint64_t address, UNUSED void *data) {
    if (!simulating)
        return;
    uint64_t line = address >> LINE_BITS, evicted;
    bool store = qemu_plugin_mem_is_store(info);
    if (touch(&l1, line, store, &evicted))
        return;
    l1_misses++;
    if (evicted & DIRTY)
        touch_last_level(evicted >> 1, DIRTY);
    if (!store && !touch_last_level(line, 0))
        dram_transfers++;
}

static void on_block(UNUSED unsigned cpu, void *block) { ((struct block *)block)->count++; }

static void on_translate(UNUSED plugin_id id, struct tb *tb) {
    size_t n = qemu_plugin_tb_n_insns(tb);
    struct block *block = calloc(1, sizeof *block + HEX_CHARS * n + 1);
    if (!block)
        abort();
    char *hex = block->hex;
    for (size_t i = 0; i < n; i++) {
        struct insn *insn = qemu_plugin_tb_get_insn(tb, i);
        size_t size = qemu_plugin_insn_size(insn);
        const uint8_t *bytes = qemu_plugin_insn_data(insn);
        *hex++ = ' ';
        for (size_t b = 0; b < size; b++)
            hex += sprintf(hex, "%02x", bytes[b]);
        qemu_plugin_register_vcpu_mem_cb(insn, on_access, NO_REGS, READS_AND_WRITES, NULL);
    }
    block->next = blocks;
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, NO_REGS, block);
}

static void on_syscall(UNUSED plugin_id id, UNUSED unsigned cpu, UNUSED int64_t number, uint64_t mark,
                       UNUSED uint64_t a2, UNUSED uint64_t a3, UNUSED uint64_t a4, UNUSED uint64_t a5,
                       UNUSED uint64_t a6, UNUSED uint64_t a7, UNUSED uint64_t a8) {
    if (mark == MARK_WARM) {
        simulating = true;
    } else if (mark == MARK_BEGIN) {
        l1_misses = dram_transfers = 0;
        for (struct block *b = blocks; b; b = b->next)
            b->count = 0;
    } else if (mark == MARK_END) {
        simulating = false;
        fprintf(out, "region %" PRIu64 " %" PRIu64 "\n", l1_misses, dram_transfers);
        for (struct block *b = blocks; b; b = b->next)
            if (b->count)
                fprintf(out, "%" PRIu64 "%s\n", b->count, b->hex);
        fflush(out);
    }
}

static struct cache new_cache(unsigned kib, unsigned ways) {
    unsigned lines = kib * 1024 >> LINE_BITS;
    return (struct cache){lines / ways, ways, calloc(lines, sizeof(uint64_t))};
}

/* Arguments: out=PATH,l1=KIB:WAYS,ll=KIB:WAYS */
int qemu_plugin_install(plugin_id id, UNUSED const void *info, int argc, char **argv) {
    unsigned kib, ways;
    for (int i = 0; i < argc; i++) {
        if (strncmp(argv[i], "out=", 4) == 0)
            out = fopen(argv[i] + 4, "w");
        if (sscanf(argv[i], "l1=%u:%u", &kib, &ways) == 2)
            l1 = new_cache(kib, ways);
        if (sscanf(argv[i], "ll=%u:%u", &kib, &ways) == 2)
            last_level = new_cache(kib, ways);
    }
    if (!out || !l1.slots || !last_level.slots)
        return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    qemu_plugin_register_vcpu_syscall_cb(id, on_syscall);
    return 0;
}
