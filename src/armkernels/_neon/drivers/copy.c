// Copies runs of bytes between strided arrays: the moves that are no transpose.
#include "kernels/bytes.h"
#include "loops.h"

struct copy_plan {
    ptrdiff_t run_bytes;
    struct loops loops; // of input and output, in bytes
};

static ptrdiff_t runs_per_item(const struct copy_plan *p) { return ceil_div(ITEM_BYTES, p->run_bytes); }
static ptrdiff_t pieces_per_run(const struct copy_plan *p) { return ceil_div(p->run_bytes, 4 * ITEM_BYTES); }

INLINE void copy_runs(uint8_t *to, const uint8_t *from, struct loop runs, ptrdiff_t bytes) {
    for (ptrdiff_t i = 0; i < runs.size; i++)
        copy_bytes(to + i * runs.strides[1], from + i * runs.strides[0], bytes);
}

static void run_item(const struct job *job, const struct item *item) {
    const struct copy_plan *p = job->plan;
    struct loop runs = p->loops.at[p->loops.rank - 1];
    ptrdiff_t index = item->index, at[LOOPED];
    ptrdiff_t start = peel(&index, pieces_per_run(p)) * 4 * ITEM_BYTES,
              bytes = min(4 * ITEM_BYTES, p->run_bytes - start);
    ptrdiff_t first = peel(&index, ceil_div(runs.size, runs_per_item(p))) * runs_per_item(p);
    loops_offsets(at, &p->loops, p->loops.rank - 1, index);
    const uint8_t *from = (const uint8_t *)job->input + at[0] + first * runs.strides[0] + start;
    uint8_t *to = (uint8_t *)job->output + at[1] + first * runs.strides[1] + start;
    runs.size = min(runs_per_item(p), runs.size - first);
    if (bytes == sizeof(float))
        copy_runs(to, from, runs, sizeof(float));
    else
        copy_runs(to, from, runs, bytes);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct copy_plan *p = job->plan;
    REQUIRE(loops_are_valid(&p->loops, 1) && p->run_bytes >= 1);
    needs[INPUT] = loops_end(&p->loops, 0) + p->run_bytes;
    needs[OUTPUT] = loops_end(&p->loops, 1) + p->run_bytes;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct copy_plan *p = job->plan;
    ptrdiff_t items = ceil_div(p->loops.at[p->loops.rank - 1].size, runs_per_item(p)) * pieces_per_run(p);
    return (struct work){.main = {run_item, loops_count(&p->loops, p->loops.rank - 1) * items}};
}

DRIVER(copy);
