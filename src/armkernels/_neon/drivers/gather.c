// Picks runs of bytes by their indices, for any dtype.
#include "drivers.h"
#include "kernels/bytes.h"

OWN_OPERANDS(INDICES = WEIGHTS);

// The input is [plane][length][run], and the output [plane][picks][run]. The indices are ptrdiff_t,
// and negative ones count from the end.
PLAN_STRUCT(gather_plan, { ptrdiff_t planes, length, picks, run_bytes; });

static ptrdiff_t runs_per_item(const struct gather_plan *p) { return ceil_div(ITEM_BYTES, p->run_bytes); }

// Python has checked the indices. The limit only keeps a slip there from becoming a stray read.
INLINE void pick(uint8_t *to, const uint8_t *from, const ptrdiff_t *indices, ptrdiff_t count, size_t length,
                 ptrdiff_t bytes) {
    for (ptrdiff_t i = 0; i < count; i++) {
        size_t at = indices[i] + (indices[i] < 0 ? length : 0);
        copy_bytes(to + i * bytes, from + (at < length ? at : 0) * bytes, bytes);
    }
}

static void run_item(const struct job *job, const struct item *item) {
    const struct gather_plan p = *(const struct gather_plan *)job->plan;
    ptrdiff_t run = item->index * runs_per_item(&p), end = min(run + runs_per_item(&p), p.planes * p.picks);
    for (ptrdiff_t plane = run, first = peel(&plane, p.picks); run < end; plane++, first = 0) {
        uint8_t *to = (uint8_t *)job->output + run * p.run_bytes;
        const uint8_t *from = (const uint8_t *)job->input + plane * p.length * p.run_bytes;
        const ptrdiff_t *indices = (const ptrdiff_t *)job->operands[INDICES] + first;
        ptrdiff_t count = min(p.picks - first, end - run);
        if (p.run_bytes == sizeof(float))
            pick(to, from, indices, count, p.length, sizeof(float));
        else
            pick(to, from, indices, count, p.length, p.run_bytes);
        run += count;
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct gather_plan *p = job->plan;
    REQUIRE(min(min(p->planes, p->length), min(p->picks, p->run_bytes)) >= 1);
    needs[INPUT] = (int64_t)p->planes * p->length * p->run_bytes;
    needs[INDICES] = (int64_t)p->picks * sizeof(ptrdiff_t);
    needs[OUTPUT] = (int64_t)p->planes * p->picks * p->run_bytes;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct gather_plan *p = job->plan;
    return (struct work){.main = {run_item, ceil_div(p->planes * p->picks, runs_per_item(p))}};
}

DRIVER(gather, own_operands);
