// activation(x * multiplier + bias + residual), and with no x, the bias alone. An item is cut into runs:
// one channel's plane, or where the planes are single values, one period of channels.
#include "drivers.h"
#include "kernels/epilogue.h"

OWN_OPERANDS(MULTIPLIERS = WEIGHTS);

// Element i of sample s takes the multiplier, bias and slope at s * period + i / plane % period.
PLAN_STRUCT(scale_add_plan, { ptrdiff_t samples, sample_size, period, plane, has_input; });

// The constants that a loop is specialised for.
struct terms {
    bool planar, input, residual;
};

struct run {
    const float *input, *residual, *scales, *biases;
    float *output;
    vec scale, bias; // of a plane
    struct clamp clamp;
};

INLINE vec evaluate(const struct run *r, struct terms has, ptrdiff_t i, ptrdiff_t lanes) {
    vec y = has.planar ? r->bias : vec_load_upto(r->biases + i, lanes);
    if (!has.input)
        return y;
    y = vec_madd(y, vec_load_upto(r->input + i, lanes),
                 has.planar ? r->scale : vec_load_upto(r->scales + i, lanes));
    return clamped(has.residual ? vec_add(y, vec_load_upto(r->residual + i, lanes)) : y, &r->clamp);
}

INLINE void write_run(const struct run *r, struct terms has, ptrdiff_t count) {
    ptrdiff_t i = 0;
    for (; i + LINE <= count; i += LINE) {
        vec line[LINE / LANES];
        UNROLL
        for (int v = 0; v < LINE / LANES; v++)
            line[v] = evaluate(r, has, i + v * LANES, LANES);
        UNROLL
        for (int v = 0; v < LINE / LANES; v++)
            vec_store(r->output + i + v * LANES, line[v]);
    }
    for (; i + LANES <= count; i += LANES)
        vec_store(r->output + i, evaluate(r, has, i, LANES));
    if (i < count)
        vec_store_part(r->output + i, evaluate(r, has, i, count - i), count - i);
}

// For what armv7's vectors flushed. A run that was written in place has lost its terms.
INLINE void rewrite_in_scalars(const struct run *r, struct terms has, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count && r->output != r->input && r->output != r->residual; i++) {
        float y = r->input[i] * r->scales[has.planar ? 0 : i] + r->biases[has.planar ? 0 : i];
        r->output[i] = clamped_number(has.residual ? y + r->residual[i] : y, &r->clamp);
    }
}

INLINE void write_item(const struct job *shared, ptrdiff_t sample, struct terms has) {
    const struct job job = *shared; // copies, which the stores can't alias
    const struct scale_add_plan p = *(const struct scale_add_plan *)job.plan;
    ptrdiff_t first = peel(&sample, ceil_div(p.sample_size, ITEM_ELEMENTS)) * ITEM_ELEMENTS;
    ptrdiff_t at = sample * p.sample_size + first, end = at + min(ITEM_ELEMENTS, p.sample_size - first);
    ptrdiff_t channel = first / p.plane % p.period, done = first % p.plane;
    subnormals_were_flushed();
    for (ptrdiff_t count; at < end; at += count, done = 0) {
        ptrdiff_t parameter = sample * p.period + channel;
        count = min(end - at, has.planar ? p.plane - done : p.period - channel);
        struct run r = {.biases = (const float *)job.bias + parameter,
                        .output = (float *)job.output + at,
                        .clamp = job.epilogue.clamp};
        r.bias = vec_splat(*r.biases);
        if (has.input) {
            r.input = (const float *)job.input + at;
            r.scales = (const float *)job.operands[MULTIPLIERS] + parameter, r.scale = vec_splat(*r.scales);
        }
        if (has.residual)
            r.residual = (const float *)job.residual + at;
        write_run(&r, has, count);
        if (has.input && subnormals_were_flushed())
            rewrite_in_scalars(&r, has, count);
        if (job.epilogue.curve != NO_CURVE) {
            finish_results(shared, &(struct results){r.output, 1, 0, count, parameter, has.planar, NULL, 0});
            subnormals_were_flushed();
        }
        channel = has.planar && channel + 1 < p.period ? channel + 1 : 0;
    }
}

INLINE void specialise(const struct job *job, ptrdiff_t index, bool planar) {
    if (!((const struct scale_add_plan *)job->plan)->has_input)
        write_item(job, index, (struct terms){planar, false, false});
    else if (!job->residual)
        write_item(job, index, (struct terms){planar, true, false});
    else
        write_item(job, index, (struct terms){planar, true, true});
}

static void run_item(const struct job *job, const struct item *item) {
    if (((const struct scale_add_plan *)job->plan)->plane > 1)
        specialise(job, item->index, true);
    else
        specialise(job, item->index, false);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct scale_add_plan *p = job->plan;
    REQUIRE(p->samples >= 1 && p->sample_size >= 1 && p->period >= 1 && p->plane >= 1 &&
            !has_late_terms(job));
    need_parameters(needs, p->samples * p->period);
    needs[BIAS] = needs[SLOPES];
    needs[OUTPUT] = needs[RESIDUAL] = (int64_t)p->samples * p->sample_size * SIZE;
    if (p->has_input)
        needs[INPUT] = needs[OUTPUT], needs[MULTIPLIERS] = needs[BIAS];
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct scale_add_plan *p = job->plan;
    return (struct work){.main = {run_item, p->samples * ceil_div(p->sample_size, ITEM_ELEMENTS)}};
}

DRIVER(scale_add, own_operands);
