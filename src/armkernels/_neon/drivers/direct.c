// Any convolution, as a GEMM whose rows are output pixels. A row's patch is read in place from a
// window, so no patch matrix exists, and a 1x1 convolution of NHWC copies nothing at all.
//
// Weights are [group][panel][pass of channels][ky][kx][channel][panel_width]. So that a pass finds
// its weights together, it takes either whole rows of the kernel or part of one row.
#include "blocks.h"
#include "kernels/gemm.h"

static ptrdiff_t panel_width(const struct conv_plan *p) {
    return min(PANEL, round_up(p->output.channels / p->groups, LANES));
}

static int64_t panel_floats(const struct conv_plan *p) {
    return (int64_t)(p->input.channels / p->groups) * p->y.kernel * p->x.kernel * panel_width(p);
}

static int64_t group_floats(const struct conv_plan *p) {
    return ceil_div(p->output.channels / p->groups, PANEL) * panel_floats(p);
}

int64_t direct_weight_floats(const struct conv_plan *p) { return p->groups * group_floats(p); }

// Offsets into an item's scratch, whose first part is the target.
struct scratch {
    int64_t window, a_rows, c_rows, runs, end;
};

static struct scratch scratch_of(const struct conv_plan *p) {
    ptrdiff_t groups = ceil_div(p->block_channels, p->output.channels / p->groups);
    ptrdiff_t channels = (groups - 1) * (p->input.channels / p->groups) + p->pass_channels;
    int64_t rows = table_floats((int64_t)p->y.block * p->x.block);
    struct scratch s = {.window = window_floats(p->y.block, p->x.block, p->block_channels)};
    s.a_rows = s.window + window_floats(window_extent(&p->y), window_extent(&p->x), channels);
    s.c_rows = s.a_rows + rows;
    s.runs = s.c_rows + rows;
    s.end = s.runs + table_floats(p->y.taps * p->x.taps);
    return s;
}

struct block {
    const struct conv *conv;
    struct box box;
    struct target target;
    ptrdiff_t group, groups, inputs, filters; // the last two count one group's channels
    const float *weights;                     // of the next pass
    float *window;
    ptrdiff_t *a_rows, *c_rows, *runs;
};

static void run_pass(struct block *b, ptrdiff_t channel, ptrdiff_t ky, ptrdiff_t kx) {
    const struct conv_plan *p = &b->conv->plan;
    const struct output *output = &b->conv->output;
    ptrdiff_t channels = min(p->pass_channels, b->inputs - channel);
    struct reach y = reach_of(&p->y, b->box.y, ky), x = reach_of(&p->x, b->box.x, kx);
    struct box box = {b->box.sample, b->group * b->inputs + channel, (b->groups - 1) * b->inputs + channels,
                      y.span, x.span};
    struct window window =
        window_read(&(struct source){b->conv->input, &p->input, p->padding, 0}, &box, b->window);

    // Where a row of taps is contiguous, it is one run. That fills the lanes of a first layer.
    ptrdiff_t tap_stride = x.tap_step * window.pixel_stride,
              runs_across = tap_stride == channels ? 1 : x.taps;
    fill_table(b->runs, y.taps, y.tap_step * window.row_stride, runs_across, tap_stride);
    fill_table(b->a_rows, b->box.y.count, y.output_step * window.row_stride, b->box.x.count,
               x.output_step * window.pixel_stride);

    bool first = channel + ky + kx == 0;
    bool last = channel + channels == b->inputs && ky + y.taps == p->y.kernel && kx + x.taps == p->x.kernel;
    struct gemm g = {
        .rows = b->box.y.count * b->box.x.count,
        .columns = min(b->box.channels, b->filters),
        .a_rows = b->a_rows,
        .runs = b->runs,
        .run_count = y.taps * runs_across,
        .run_length = runs_across == 1 ? x.taps * channels : channels,
        .b_stride = panel_width(p),
        .panel_stride = panel_floats(p),
        .c_rows = b->c_rows,
        .clamp = last ? output->activation.clamp : (struct clamp){0},
    };
    for (ptrdiff_t i = 0, group_stride = group_floats(p); i < b->groups; i++) {
        g.a = window.data + i * b->inputs;
        g.b = b->weights + i * group_stride;
        g.c = b->target.data + i * b->filters;
        g.bias = first ? output->bias + b->box.channel + i * b->filters : NULL;
        g.addend = !first ? g.c : b->target.addend ? b->target.addend + i * b->filters : NULL;
        gemm(&g);
    }
    b->weights += g.run_count * g.run_length * g.b_stride;
}

static void run_block(const void *job, const struct item *item) {
    const struct conv *conv = job;
    const struct conv_plan *p = &conv->plan;
    struct scratch scratch = scratch_of(p);
    struct block b = {
        .conv = conv,
        .box = block_box(p, item->index),
        .inputs = p->input.channels / p->groups,
        .filters = p->output.channels / p->groups,
        .window = item->scratch + scratch.window,
        .a_rows = (ptrdiff_t *)(item->scratch + scratch.a_rows),
        .c_rows = (ptrdiff_t *)(item->scratch + scratch.c_rows),
        .runs = (ptrdiff_t *)(item->scratch + scratch.runs),
    };
    b.group = b.box.channel / b.filters;
    b.groups = ceil_div(b.box.channels, b.filters);
    b.weights =
        conv->weights + b.group * group_floats(p) + b.box.channel % b.filters / PANEL * panel_floats(p);
    b.target = target_open(&conv->output, &p->output, &b.box, false, item->scratch);
    fill_table(b.c_rows, b.box.y.count, b.target.row_stride, b.box.x.count, b.target.pixel_stride);

    for (ptrdiff_t channel = 0; channel < b.inputs; channel += p->pass_channels)
        for (ptrdiff_t ky = 0; ky < p->y.kernel; ky += p->y.taps)
            for (ptrdiff_t kx = 0; kx < p->x.kernel; kx += p->x.taps)
                run_pass(&b, channel, ky, kx);
    target_close(&conv->output, &p->output, &b.box, &b.target);
}

struct work direct_work(const struct conv *conv) {
    return (struct work){.job = conv,
                         .threads = conv->plan.threads,
                         .main = {run_block, block_count(&conv->plan)},
                         .scratch_floats = scratch_of(&conv->plan).end};
}
