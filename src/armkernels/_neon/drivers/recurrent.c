// The recurrence of an RNN, a GRU or an LSTM, as ONNX defines them. An item takes a block of the batch
// through all time steps, in one direction. In float32 alone.
#include "drivers.h"
#include "kernels/gemm.h"

// The last four may be absent. GATE_TERMS are an LSTM's peepholes, [direction][3][unit], or the bias of a
// GRU's candidate if `linear_before_reset`: [direction][unit], read in whole vectors. LENGTHS are int32.
OWN_OPERANDS(GATE_TERMS = BIAS, INITIAL_H = RESIDUAL, INITIAL_C = SLOPES, LENGTHS = SCALES);

// The input is the products of x, with the biases: [step][sample][direction][gate][unit].
// The output is [2 + step][sample][direction][unit]. It starts with h and c, which are updated in place.
// The initial states are [sample][direction][unit].
// Weights are [direction][group][panel][unit][panel_width], where a group is one of a GRU's gates, or all
// the gates of another cell.
PLAN_STRUCT(recurrent_plan, {
    ptrdiff_t gates, steps, samples, directions, units;
    ptrdiff_t block_samples, panel_width;
    ptrdiff_t reversed; // the last direction is
    ptrdiff_t has_terms, input_forget, linear_before_reset;
});

enum cell { RNN = 1, GRU = 3, LSTM = 4 }; // by their gates
enum { STATES = 2, ROW_TABLES = 3 };

// y = a * b + addend, which may be NULL.
NOINLINE void multiply_add(float *y, const float *a, const float *b, const float *addend, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec sum = addend ? vec_load_upto(addend + i, n - i) : vec_splat(0);
        vec_store_upto(y + i, vec_madd(sum, vec_load_upto(a + i, n - i), vec_load_upto(b + i, n - i)), n - i);
    }
}

// y = share * a + (1 - share) * b
NOINLINE void blend(float *y, const float *share, const float *a, const float *b, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += LANES) {
        vec s = vec_load_upto(share + i, n - i);
        vec rest = vec_mul(vec_sub(vec_splat(1), s), vec_load_upto(b + i, n - i));
        vec_store_upto(y + i, vec_madd(rest, s, vec_load_upto(a + i, n - i)), n - i);
    }
}

struct layer {
    const struct recurrent_plan *p;
    struct gemm gemm;               // of h by the first group, with this step's input as its addend
    const float *terms;             // this direction's, or NULL
    struct job clip, sigmoid, tanh; // only their epilogues count
};

static void finish(const struct job *job, float *x, ptrdiff_t n) {
    finish_results(job, &(struct results){.data = x, .rows = 1, .stride = n, .columns = n});
}

static void activate(const struct layer *l, const struct job *curve, float *x, ptrdiff_t n) {
    if (needs_finishing(&l->clip))
        finish(&l->clip, x, n);
    finish(curve, x, n);
}

static ptrdiff_t group_columns(const struct recurrent_plan *p) {
    return p->gates == GRU ? p->units : p->gates * p->units;
}

static int64_t group_size(const struct recurrent_plan *p) {
    return (int64_t)round_up(group_columns(p), p->panel_width) * p->units;
}

static void update_lstm(const struct layer *l, float *sums, float *h, float *c) {
    ptrdiff_t n = l->p->units;
    float *input = sums, *output = sums + n, *forget = sums + 2 * n, *candidate = sums + 3 * n;
    if (l->terms) {
        multiply_add(input, l->terms, c, input, n), activate(l, &l->sigmoid, input, n);
        multiply_add(forget, l->terms + 2 * n, c, forget, n), activate(l, &l->sigmoid, forget, n);
    } else
        activate(l, &l->sigmoid, sums, 3 * n);
    activate(l, &l->tanh, candidate, n);
    if (l->p->input_forget)
        blend(c, input, candidate, c, n);
    else
        multiply_add(c, forget, c, NULL, n), multiply_add(c, input, candidate, c, n);
    if (l->terms)
        multiply_add(output, l->terms + n, c, output, n), activate(l, &l->sigmoid, output, n);
    memcpy(h, c, n * SIZE);
    finish(&l->tanh, h, n);
    multiply_add(h, output, h, NULL, n);
}

// After the product for the update gate: both gates, and the sums of the candidate.
static void sum_gru(const struct layer *l) {
    ptrdiff_t n = l->p->units;
    bool is_linear = l->p->linear_before_reset;
    const struct gemm *first = &l->gemm;
    struct gemm g = *first;
    gemm_skip_columns(&g, n), g.b += group_size(l->p);
    gemm(&g);
    for (ptrdiff_t row = 0; row < g.rows; row++) {
        float *sums = first->c + g.c_rows[row];
        activate(l, &l->sigmoid, sums, 2 * n);
        if (!is_linear)
            multiply_add(sums + n, sums + n, g.a + g.a_rows[row], NULL, n);
    }
    gemm_skip_columns(&g, n), g.b += group_size(l->p);
    if (is_linear)
        g.addend = NULL, g.bias = l->terms;
    else
        g.a = first->c + n, g.a_rows = g.c_rows;
    gemm(&g);
    for (ptrdiff_t row = 0; row < g.rows && is_linear; row++) {
        float *candidate = g.c + g.c_rows[row];
        multiply_add(candidate, candidate - n, candidate, first->addend + g.addend_rows[row] + 2 * n, n);
    }
}

static void update(const struct layer *l, const struct job *job, float *sums, float *h, float *c) {
    ptrdiff_t n = l->p->units;
    if (l->p->gates == LSTM)
        update_lstm(l, sums, h, c);
    else if (l->p->gates == GRU) {
        activate(l, &l->tanh, sums + 2 * n, n);
        blend(h, sums, h, sums + 2 * n, n);
    } else {
        activate(l, job, sums, n);
        memcpy(h, sums, n * SIZE);
    }
}

static void copy_or_clear(float *y, const float *x, ptrdiff_t at, ptrdiff_t n) {
    if (x)
        memcpy(y, x + at, n * SIZE);
    else
        memset(y, 0, n * SIZE);
}

static int64_t sums_bytes(const struct recurrent_plan *p) {
    return whole_lines((int64_t)p->block_samples * p->gates * p->units * SIZE);
}

// The epilogue's clamp is the clip. What follows it is an RNN's activation.
static void run_block(const struct job *job, const struct item *item) {
    const struct recurrent_plan *p = job->plan;
    ptrdiff_t index = item->index, direction = peel(&index, p->directions), sample = index * p->block_samples;
    ptrdiff_t n = p->units, rows = min(p->block_samples, p->samples - sample), whole_row = 0;
    ptrdiff_t row_stride = p->directions * n, step_stride = p->samples * row_stride;
    ptrdiff_t start = sample * row_stride + direction * n;
    ptrdiff_t *state_rows = (ptrdiff_t *)((char *)item->scratch + sums_bytes(p));
    ptrdiff_t *sum_rows = state_rows + rows, *input_rows = sum_rows + rows;
    fill_table(state_rows, 1, 0, rows, row_stride);
    fill_table(sum_rows, 1, 0, rows, p->gates * n);
    fill_table(input_rows, 1, 0, rows, p->gates * row_stride);

    float *h = (float *)job->output + start, *c = h + step_stride, *sums = item->scratch;
    const float *terms = job->operands[GATE_TERMS];
    const int32_t *lengths = job->operands[LENGTHS];
    const struct job own = {
        .epilogue = {.curve = job->epilogue.curve, .last_clamp = job->epilogue.last_clamp}};
    struct layer l = {
        .p = p,
        .gemm = {.rows = rows,
                 .columns = group_columns(p),
                 .a = h,
                 .a_rows = state_rows,
                 .runs = &whole_row,
                 .run_count = 1,
                 .run_length = n,
                 .b = (const float *)job->weights + direction * (p->gates == GRU ? GRU : 1) * group_size(p),
                 .b_stride = p->panel_width,
                 .panel_stride = p->panel_width * n,
                 .c = sums,
                 .c_rows = sum_rows,
                 .addend_rows = input_rows},
        .terms = terms ? terms + direction * (p->gates == LSTM ? 3 : 1) * n : NULL,
        .clip.epilogue.last_clamp = job->epilogue.clamp,
        .sigmoid.epilogue.curve = SIGMOID,
        .tanh.epilogue.curve = TANH,
    };
    for (ptrdiff_t row = 0; row < rows; row++) {
        ptrdiff_t at = state_rows[row];
        bool is_empty = lengths && lengths[sample + row] == 0; // ONNX Runtime gives it states of 0
        copy_or_clear(h + at, is_empty ? NULL : job->operands[INITIAL_H], start + at, n);
        copy_or_clear(c + at, is_empty ? NULL : job->operands[INITIAL_C], start + at, n);
    }
    for (ptrdiff_t i = 0; i < p->steps; i++) {
        ptrdiff_t time = p->reversed && direction == p->directions - 1 ? p->steps - 1 - i : i;
        l.gemm.addend = (const float *)job->input + (time * step_stride + start) * p->gates;
        gemm(&l.gemm);
        if (p->gates == GRU)
            sum_gru(&l);
        for (ptrdiff_t row = 0; row < rows; row++) {
            ptrdiff_t at = state_rows[row];
            bool is_live = !lengths || time < lengths[sample + row];
            if (is_live)
                update(&l, &own, sums + sum_rows[row], h + at, c + at);
            copy_or_clear(h + (STATES + time) * step_stride + at, is_live ? h : NULL, at, n);
        }
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct recurrent_plan *p = job->plan;
    enum curve curve = job->epilogue.curve;
    REQUIRE(p->gates == RNN || p->gates == GRU || p->gates == LSTM);
    REQUIRE(p->steps >= 1 && p->samples >= 1 && (p->directions == 1 || p->directions == 2));
    REQUIRE(is_block(p->units) && is_block(p->block_samples) && (curve == NO_CURVE || curve == TANH));
    REQUIRE(p->panel_width == min(PANEL, round_up(group_columns(p), LANES)));
    int64_t units = (int64_t)p->directions * p->units, state = p->samples * units * SIZE;
    needs[INPUT] = state * p->steps * p->gates;
    needs[WEIGHTS] = p->directions * (p->gates == GRU ? GRU : 1) * group_size(p) * SIZE;
    needs[GATE_TERMS] = p->gates == LSTM ? 3 * units * SIZE : (units + LANES) * SIZE;
    needs[GATE_TERMS] *= p->has_terms != 0;
    needs[INITIAL_H] = needs[INITIAL_C] = state;
    needs[LENGTHS] = (int64_t)p->samples * sizeof(int32_t);
    needs[OUTPUT] = state * (STATES + (int64_t)p->steps);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct recurrent_plan *p = job->plan;
    return (struct work){.main = {run_block, p->directions * ceil_div(p->samples, p->block_samples)},
                         .scratch_bytes = sums_bytes(p) + ROW_TABLES * p->block_samples * sizeof(ptrdiff_t)};
}

DRIVER(recurrent, own_operands);
