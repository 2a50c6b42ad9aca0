// Running sums along one axis. They are kept in double precision, so they don't drift.
#include "drivers.h"

// Both arrays are [plane][length][column].
PLAN_STRUCT(cumulative_plan, { ptrdiff_t planes, length, columns; });

enum { BLOCK_COLUMNS = 1024 };

static ptrdiff_t planes_per_item(const struct cumulative_plan *p) {
    return ceil_div(ITEM_ELEMENTS, p->length * p->columns);
}

static void run_item(const struct job *job, const struct item *item) {
    const struct cumulative_plan p = *(const struct cumulative_plan *)job->plan;
    ptrdiff_t index = item->index, column = peel(&index, ceil_div(p.columns, BLOCK_COLUMNS)) * BLOCK_COLUMNS;
    ptrdiff_t columns = min(BLOCK_COLUMNS, p.columns - column), count = planes_per_item(&p);
    double *restrict sums = item->scratch;
    for (ptrdiff_t plane = index * count; plane < min((index + 1) * count, p.planes); plane++) {
        const float *restrict from = (const float *)job->input + plane * p.length * p.columns + column;
        float *restrict to = (float *)job->output + plane * p.length * p.columns + column;
        if (p.columns == 1) {
            double sum = 0;
            for (ptrdiff_t i = 0; i < p.length; i++)
                to[i] = (float)(sum += from[i]);
            continue;
        }
        memset(sums, 0, columns * sizeof *sums);
        for (ptrdiff_t i = 0; i < p.length; i++, from += p.columns, to += p.columns)
            for (ptrdiff_t c = 0; c < columns; c++)
                to[c] = (float)(sums[c] += from[c]);
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct cumulative_plan *p = job->plan;
    REQUIRE(min(p->planes, min(p->length, p->columns)) >= 1);
    needs[INPUT] = needs[OUTPUT] = (int64_t)p->planes * p->length * p->columns * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct cumulative_plan *p = job->plan;
    ptrdiff_t items = ceil_div(p->planes, planes_per_item(p)) * ceil_div(p->columns, BLOCK_COLUMNS);
    return (struct work){.main = {run_item, items}, .scratch_bytes = BLOCK_COLUMNS * sizeof(double)};
}

DRIVER(cumulative, "");
