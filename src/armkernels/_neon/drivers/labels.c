// The tail of a quantised segmenter: scores are stretched downwards and rounded to their grid, and each
// pixel gets the first class that has its best score. The enlarged scores never reach memory.
#include "drivers.h"
#include "simd/vector.h"

OWN_OPERANDS(GRID = WEIGHTS); // floats: 1 / scale, and the lowest and highest number of steps

// The input is [sample][class][row][column], and finite. The output is [sample][row][column], of ptrdiff_t.
PLAN_STRUCT(labels_plan, { ptrdiff_t samples, classes, height, new_height, width, align_corners; });

enum { MOST_CLASSES = 1024, COLUMNS = 1024, BAND_ROWS = 8 };

struct scoring {
    vec near, far, low, high, label;
};

// A key is steps * MOST_CLASSES - class, which is exact. So one maximum finds both.
INLINE void compete(float *keys, vec upper, vec lower, const struct scoring *s) {
    const vec shift = vec_splat(0x1.8p23f); // a sum with it is rounded to an integer
    vec steps = vec_clamp(vec_madd(vec_mul(upper, s->near), lower, s->far), s->low, s->high);
    steps = vec_sub(vec_add(steps, shift), shift);
    vec_store(keys, vec_max(vec_load(keys), vec_madd(s->label, steps, vec_splat(MOST_CLASSES))));
}

static void label_row(const struct job *job, ptrdiff_t row, ptrdiff_t x, float *keys) {
    const struct labels_plan *p = job->plan;
    const float *grid = job->operands[GRID];
    const ptrdiff_t count = min(COLUMNS, p->width - x), y = row % p->new_height;
    double position = p->align_corners ? y * ((p->height - 1.0) / max(1, p->new_height - 1))
                                       : (y + 0.5) * ((double)p->height / p->new_height) - 0.5;
    ptrdiff_t first = position > 0 ? min((ptrdiff_t)position, p->height - 1) : 0;
    float weight = position > 0 ? (float)(position - first) : 0;
    struct scoring s = {vec_splat((1 - weight) * grid[0]), vec_splat(weight * grid[0]), vec_splat(grid[1]),
                        vec_splat(grid[2]), vec_splat(0)};
    for (ptrdiff_t i = 0; i < count; i += LANES)
        vec_store(keys + i, vec_splat(-0x1p24f));
    for (ptrdiff_t c = 0; c < p->classes; c++) {
        ptrdiff_t plane = row / p->new_height * p->classes + c, i = 0;
        const float *upper = (const float *)job->input + (plane * p->height + first) * p->width + x;
        const float *lower = upper + (first + 1 < p->height ? p->width : 0);
        s.label = vec_splat(-c);
        for (; i + LANES <= count; i += LANES)
            compete(keys + i, vec_load(upper + i), vec_load(lower + i), &s);
        if (i < count)
            compete(keys + i, vec_load_part(upper + i, count - i), vec_load_part(lower + i, count - i), &s);
    }
    ptrdiff_t *labels = (ptrdiff_t *)job->output + row * p->width + x;
    for (ptrdiff_t i = 0; i < count; i++)
        labels[i] = -(int32_t)keys[i] & (MOST_CLASSES - 1);
}

static void run_band(const struct job *job, const struct item *item) {
    const struct labels_plan *p = job->plan;
    ptrdiff_t first = item->index * BAND_ROWS, end = min(first + BAND_ROWS, p->samples * p->new_height);
    for (ptrdiff_t x = 0; x < p->width; x += COLUMNS)
        for (ptrdiff_t row = first; row < end; row++)
            label_row(job, row, x, item->scratch);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct labels_plan *p = job->plan;
    REQUIRE(min(min(p->samples, p->width), min(p->height, p->new_height)) >= 1);
    REQUIRE(1 <= p->classes && p->classes <= MOST_CLASSES);
    needs[INPUT] = (int64_t)p->samples * p->classes * p->height * p->width * SIZE;
    needs[GRID] = 3 * SIZE;
    needs[OUTPUT] = (int64_t)p->samples * p->new_height * p->width * sizeof(ptrdiff_t);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct labels_plan *p = job->plan;
    return (struct work){.main = {run_band, ceil_div(p->samples * p->new_height, BAND_ROWS)},
                         .scratch_bytes = COLUMNS * SIZE};
}

DRIVER(labels, own_operands);
