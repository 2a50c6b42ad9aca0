// The scale and zero point that spread an array's range, and 0, over 256 steps, as DynamicQuantizeLinear
// does.
#include "drivers.h"
#include "kernels/sums.h"
#include "simd/vector.h"

// The input is dense, and the output is a `struct grid`.
PLAN_STRUCT(grid_plan, { ptrdiff_t count; });

enum { WAYS = 4 }; // vectors at a time, so that the maxima don't wait for each other

// How far values lie on each side of 0. NaN if one of them is.
struct reach {
    float below, above;
};

static float larger(float a, float b) { return a > b || a != a ? a : b; }

static float largest_lane(const vec values[WAYS]) {
    float lanes[LANES], most = 0;
    vec_store(lanes, vec_max(vec_max(values[0], values[1]), vec_max(values[2], values[3])));
    for (int i = 0; i < LANES; i++)
        most = larger(most, lanes[i]);
    return most;
}

INLINE void take_in(vec *below, vec *above, vec x) {
    *below = vec_max(*below, vec_sub(vec_splat(0), x)), *above = vec_max(*above, x);
}

static void measure_part(const struct job *job, const struct item *item) {
    const struct grid_plan *p = job->plan;
    const float *x = (const float *)job->input + item->index * ITEM_ELEMENTS;
    ptrdiff_t count = min(ITEM_ELEMENTS, p->count - item->index * ITEM_ELEMENTS), i = 0;
    vec below[WAYS] = {0}, above[WAYS] = {0};
    for (; i + WAYS * LANES <= count; i += WAYS * LANES) {
        UNROLL
        for (int v = 0; v < WAYS; v++)
            take_in(below + v, above + v, vec_load(x + i + v * LANES));
    }
    for (; i < count; i += LANES)
        take_in(below, above, vec_load_upto(x + i, count - i));
    ((struct reach *)item->shared)[item->index] = (struct reach){largest_lane(below), largest_lane(above)};
}

static ptrdiff_t parts_of(const struct grid_plan *p) { return ceil_div(p->count, ITEM_ELEMENTS); }

static void choose_grid(const struct job *job, const struct item *item) {
    const struct reach *parts = item->shared;
    float below = 0, above = 0;
    for (ptrdiff_t i = 0; i < parts_of(job->plan); i++)
        below = larger(below, parts[i].below), above = larger(above, parts[i].above);
    float scale = below + above == 0 ? 1 : (below + above) / 255, steps = below / scale;
    // Adding 2^23 rounds to the nearest integer, with ties to even. NaN gives 0.
    float zero = steps > 255 ? 255 : steps > 0 ? (steps + 0x1p23f) - 0x1p23f : 0;
    *(struct grid *)job->output = (struct grid){.scale = scale, .zero = zero - 128};
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct grid_plan *p = job->plan;
    REQUIRE(p->count >= 1);
    needs[INPUT] = (int64_t)p->count * SIZE, needs[OUTPUT] = sizeof(struct grid);
    return NULL;
}

static struct work describe(const struct job *job) {
    return (struct work){.prepare = {measure_part, parts_of(job->plan)},
                         .main = {choose_grid, 1},
                         .shared_bytes = parts_of(job->plan) * sizeof(struct reach)};
}

DRIVER(grid, "");
