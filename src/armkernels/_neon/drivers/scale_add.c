// activation(x * scale + bias + residual), and with no x, the bias alone. An item is cut into runs:
// one channel's plane, or where the planes are single values, one period of channels.
#include "drivers.h"
#include "kernels/epilogue.h"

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

INLINE void write_item(const struct scale_add job, ptrdiff_t sample, struct terms has) {
    const struct scale_add_plan *p = &job.plan;
    ptrdiff_t first = peel(&sample, ceil_div(p->sample_size, ITEM_FLOATS)) * ITEM_FLOATS;
    ptrdiff_t at = sample * p->sample_size + first, end = at + min(ITEM_FLOATS, p->sample_size - first);
    ptrdiff_t channel = first / p->plane % p->period, done = first % p->plane;
    for (ptrdiff_t count; at < end; at += count, done = 0) {
        ptrdiff_t parameter = sample * p->period + channel;
        count = min(end - at, has.planar ? p->plane - done : p->period - channel);
        struct run r = {.biases = job.output.bias + parameter,
                        .bias = vec_splat(job.output.bias[parameter]),
                        .output = job.output.data + at,
                        .clamp = job.output.activation.clamp};
        if (has.input)
            r.input = job.input + at, r.scales = job.scale + parameter, r.scale = vec_splat(*r.scales);
        if (has.residual)
            r.residual = job.output.residual + at;
        write_run(&r, has, count);
        if (job.output.activation.curve != NO_CURVE) {
            struct activation activation = job.output.activation;
            curve_apply(&activation, &(struct results){r.output, 1, 0, count, parameter, has.planar});
        }
        channel = has.planar && channel + 1 < p->period ? channel + 1 : 0;
    }
}

INLINE void specialise(const struct scale_add *job, ptrdiff_t index, bool planar) {
    if (!job->input)
        write_item(*job, index, (struct terms){planar, false, false});
    else if (!job->output.residual)
        write_item(*job, index, (struct terms){planar, true, false});
    else
        write_item(*job, index, (struct terms){planar, true, true});
}

static void run_item(const void *job, const struct item *item) {
    if (((const struct scale_add *)job)->plan.plane > 1)
        specialise(job, item->index, true);
    else
        specialise(job, item->index, false);
}

struct work scale_add_work(const struct scale_add *job) {
    const struct scale_add_plan *p = &job->plan;
    return (struct work){job, p->threads,
                         .main = {run_item, p->samples * ceil_div(p->sample_size, ITEM_FLOATS)}};
}
