// Softmax, and normalisation to mean 0 and variance 1, along one axis. Each usually takes three sweeps.
// Normalisation may leave the mean alone, and may end with a scale and a shift for each place on the axis.
//
// The sweeps go a cache line at a time. If the axis is contiguous, a line is part of it, and the lanes
// are combined after each sweep. Otherwise a line is a position on it, and each lane stands alone.
#include "kernels/bytes.h"
#include "kernels/floats/curves.h"
#include "loops.h"

OWN_OPERANDS(EPSILON = BIAS);

// The loops are over the input and the output. If the axis is not contiguous, the last loop is.
PLAN_STRUCT(normalise_plan, {
    ptrdiff_t softmax, centres, length, input_stride, output_stride;
    struct loops loops;
});

enum {
    VECTORS = LINE / LANES,
    STRETCH = 64,  // lines that are summed apart, so that a long sum does not drift
    FLAT_MEAN = 8, // deviations
};

typedef vec line[VECTORS];

struct lines {
    ptrdiff_t count, values, width, last_width; // `values` are those of one result
    bool contiguous;
};

// Those from SCALE on gather nothing. WEIGH is STANDARDISE, and then each place's scale and shift.
enum sweep { HIGHEST, EXPONENTIATE, SUM, SUM_SQUARES, SCALE, STANDARDISE, WEIGH };

// A sweep works on x - centre. Those that scale it may then add a shift.
struct terms {
    line centre, scale, shift;
    const float *scales, *shifts;
};

static const float lane_numbers[LINE] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// Vector `v` of a line.
INLINE vec visit(enum sweep sweep, vec found, const float *from, float *to, const struct terms *t, int v,
                 ptrdiff_t n, ptrdiff_t place, bool contiguous) {
    vec x = vec_load_upto(from, n);
    x = sweep == HIGHEST || sweep == SCALE ? x : vec_sub(x, t->centre[v]);
    x = sweep == EXPONENTIATE  ? lifted_exp_of_negative(x)
        : sweep == SUM_SQUARES ? vec_mul(x, x)
        : sweep == SCALE       ? vec_mul_gradually(x, t->scale[v])
        : sweep >= STANDARDISE ? vec_madd(t->shift[v], x, t->scale[v])
                               : x;
    if (sweep == WEIGH && contiguous)
        x = vec_madd(vec_load_upto(t->shifts + place, n), x, vec_load_upto(t->scales + place, n));
    else if (sweep == WEIGH)
        x = vec_madd(vec_splat(t->shifts[place]), x, vec_splat(t->scales[place]));
    if (sweep == EXPONENTIATE || sweep >= SCALE)
        vec_store_upto(to, x, n);
    if (n < LANES)
        x = vec_if_less(vec_load(lane_numbers), vec_splat(n), x, vec_splat(sweep == HIGHEST ? -INFINITY : 0));
    return sweep == HIGHEST ? vec_max(found, x) : vec_add(found, x);
}

INLINE void visit_line(enum sweep sweep, line found, const float *from, float *to, const struct terms *t,
                       ptrdiff_t width, ptrdiff_t index, bool contiguous) {
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        if (v * LANES < width)
            found[v] = visit(sweep, found[v], from + v * LANES, to + v * LANES, t, v, width - v * LANES,
                             contiguous ? index * LINE + v * LANES : index, contiguous);
}

INLINE void combine_lanes(enum sweep sweep, line found) {
    vec all = found[0];
    UNROLL
    for (int v = 1; v < VECTORS; v++)
        all = sweep == HIGHEST ? vec_max(all, found[v]) : vec_add(all, found[v]);
    float lanes[LANES], highest = -INFINITY; // may miss a NaN, which reaches the sum anyway
    vec_store(lanes, all);
    for (int i = 0; sweep == HIGHEST && i < LANES; i++)
        highest = lanes[i] > highest ? lanes[i] : highest;
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        found[v] = vec_splat(sweep == HIGHEST ? highest : vec_sum(all));
}

INLINE void run_sweep(enum sweep sweep, line found, const struct lines *l, const float *from,
                      ptrdiff_t from_step, float *to, ptrdiff_t to_step, const struct terms t) {
    const struct lines own = *l; // which no store can change
    line recent;
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        found[v] = recent[v] = vec_splat(sweep == HIGHEST ? -INFINITY : 0);
    for (ptrdiff_t i = 1; i <= own.count; i++, from += from_step, to += to_step) {
        ptrdiff_t width = i == own.count ? own.last_width : own.width;
        if (width == LINE) // nearly all, so they are spared a test for each vector
            visit_line(sweep, recent, from, to, &t, LINE, i - 1, own.contiguous);
        else
            visit_line(sweep, recent, from, to, &t, width, i - 1, own.contiguous);
        if (sweep >= SCALE || (i % STRETCH && i < own.count))
            continue;
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            found[v] = sweep == HIGHEST ? recent[v] : vec_add(found[v], recent[v]);
            recent[v] = sweep == HIGHEST ? recent[v] : vec_splat(0);
        }
    }
    if (own.contiguous && sweep < SCALE)
        combine_lanes(sweep, found);
}

static void softmax(const struct lines *l, const float *from, ptrdiff_t from_step, float *to,
                    ptrdiff_t to_step) {
    struct terms t = {0};
    line found;
    run_sweep(HIGHEST, t.centre, l, from, from_step, to, to_step, t);
    run_sweep(EXPONENTIATE, found, l, from, from_step, to, to_step, t);
    for (int v = 0; v < VECTORS; v++)
        t.scale[v] = vec_div(vec_splat(1), found[v]);
    run_sweep(SCALE, found, l, to, to_step, to, to_step, t);
}

NOINLINE void sum_distances(line found, const struct lines *l, const float *from, ptrdiff_t from_step,
                            const struct terms *t) {
    run_sweep(SUM, found, l, from, from_step, (float *)from, from_step, *t); // which writes nothing
}

// Where the mean dwarfs the deviation its rounding would show, so a further sweep finds its error. Flat
// data then gives exactly 0.
static void standardise(const struct lines *l, const float *from, ptrdiff_t from_step, float *to,
                        ptrdiff_t to_step, const struct job *job) {
    const bool centres = ((const struct normalise_plan *)job->plan)->centres;
    const float epsilon = *(const float *)job->operands[EPSILON];
    const int count = l->contiguous ? 1 : l->width;
    struct terms t = {.scales = job->scales, .shifts = job->shifts};
    line found;
    float means[LINE], squares[LINE], errors[LINE] = {0}, factors[LINE] = {0};
    if (centres) {
        sum_distances(found, l, from, from_step, &t);
        for (int v = 0; v < VECTORS; v++)
            t.centre[v] = vec_div(found[v], vec_splat(l->values));
    }
    run_sweep(SUM_SQUARES, found, l, from, from_step, to, to_step, t);
    memcpy(means, t.centre, sizeof means), memcpy(squares, found, sizeof squares);
    bool nearly_flat = false;
    for (int i = 0; i < count; i++)
        nearly_flat |= squares[i] * FLAT_MEAN * FLAT_MEAN < means[i] * means[i] * l->values;
    if (nearly_flat) {
        sum_distances(found, l, from, from_step, &t);
        memcpy(errors, found, sizeof errors);
    }
    for (int i = 0; i < count; i++) {
        float error = errors[i] / l->values, mean = means[i] + error;
        float variance = squares[i] / l->values - error * error;
        factors[i] = 1 / sqrtf((variance < 0 ? 0 : variance) + epsilon);
        errors[i] = (mean - means[i] - error) * factors[i], means[i] = mean;
    }
    for (int v = 0; v < VECTORS; v++) {
        t.scale[v] = l->contiguous ? vec_splat(factors[0]) : vec_load(factors + v * LANES);
        t.shift[v] = l->contiguous ? vec_splat(errors[0]) : vec_load(errors + v * LANES);
        t.centre[v] = l->contiguous ? vec_splat(means[0]) : vec_load(means + v * LANES);
    }
    if (t.shifts)
        run_sweep(WEIGH, found, l, from, from_step, to, to_step, t);
    else
        run_sweep(STANDARDISE, found, l, from, from_step, to, to_step, t);
}

static bool is_contiguous(const struct normalise_plan *p) {
    return p->input_stride == 1 && p->output_stride == 1;
}

// Steps of the last loop.
static ptrdiff_t steps_per_item(const struct normalise_plan *p) {
    return round_up(ceil_div(ITEM_ELEMENTS, p->length), is_contiguous(p) ? 1 : LINE);
}

static void run_item(const struct job *job, const struct item *item) {
    const struct normalise_plan *p = job->plan;
    const struct loop *last = &p->loops.at[p->loops.rank - 1];
    bool contiguous = is_contiguous(p);
    ptrdiff_t index = item->index, count = steps_per_item(p), at[LOOPED];
    ptrdiff_t first = peel(&index, ceil_div(last->size, count)) * count, end = min(first + count, last->size);
    ptrdiff_t from_step = contiguous ? LINE : p->input_stride, to_step = contiguous ? LINE : p->output_stride;
    loops_offsets(at, &p->loops, p->loops.rank - 1, index);
    for (ptrdiff_t i = first; i < end; i += contiguous ? 1 : LINE) {
        struct lines l =
            contiguous
                ? (struct lines){ceil_div(p->length, LINE), p->length, LINE, (p->length - 1) % LINE + 1, true}
                : (struct lines){p->length, p->length, min(LINE, end - i), min(LINE, end - i), false};
        const float *from = (const float *)job->input + at[0] + i * last->strides[0];
        float *to = (float *)job->output + at[1] + i * last->strides[1];
        if (p->softmax)
            softmax(&l, from, from_step, to, to_step);
        else
            standardise(&l, from, from_step, to, to_step, job);
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct normalise_plan *p = job->plan;
    REQUIRE(loops_are_valid(&p->loops, 1) && p->length >= 1 && p->input_stride >= 0 && p->output_stride >= 0);
    const ptrdiff_t *strides = p->loops.at[p->loops.rank - 1].strides;
    REQUIRE(is_contiguous(p) || (strides[0] == 1 && strides[1] == 1));
    needs[INPUT] = (loops_end(&p->loops, 0) + (int64_t)(p->length - 1) * p->input_stride + 1) * SIZE;
    needs[OUTPUT] = (loops_end(&p->loops, 1) + (int64_t)(p->length - 1) * p->output_stride + 1) * SIZE;
    needs[EPSILON] = p->softmax ? 0 : SIZE;
    needs[SCALES] = needs[SHIFTS] = p->softmax ? 0 : (int64_t)p->length * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct normalise_plan *p = job->plan;
    ptrdiff_t pieces = ceil_div(p->loops.at[p->loops.rank - 1].size, steps_per_item(p));
    return (struct work){.main = {run_item, loops_count(&p->loops, p->loops.rank - 1) * pieces}};
}

DRIVER(normalise, own_operands, &loops_struct, &loop_struct);
