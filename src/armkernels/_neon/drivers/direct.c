// Any convolution, as a GEMM whose rows are output pixels. A row's patch is read in place from a
// window, so no patch matrix exists, and a 1x1 convolution of NHWC copies nothing at all.
//
// Weights are [group][panel][pass of channels][ky][kx][channel][panel_width]. So that a pass finds
// its weights together, it takes either whole rows of the kernel or part of one row.
#include "blocks.h"
#include "kernels/gemm.h"
#include "long_sums.h"

static ptrdiff_t group_size(const struct conv_plan *p) {
    return round_up(p->output.channels / p->groups, p->panel_width) * p->filter_size;
}

// Offsets into an item's scratch, whose first part is the target.
struct scratch {
    int64_t window, carry, totals, tables, end;
};

enum { ROW_TABLES = 4 };

static struct scratch scratch_of(const struct conv_plan *p) {
    ptrdiff_t groups = ceil_div(p->block_channels, p->output.channels / p->groups);
    ptrdiff_t channels = (groups - 1) * (p->input.channels / p->groups) + p->pass_channels;
    int64_t rows = (int64_t)p->y.block * p->x.block;
    struct scratch s = {.window = window_size(p->y.block, p->x.block, p->block_channels)};
    s.carry = s.window + window_size(window_extent(&p->y), window_extent(&p->x), channels + DEPTH_UNIT - 1);
    int64_t sums = takes_passes(p) ? rows * (p->block_channels + LINE + DEPTH_UNIT) + LANES : 0;
    s.totals = s.carry + ROOM_FOR(sums, total);
    s.tables = s.totals + long_sums_size(sums, p->filter_size);
    s.end = s.tables + ROOM_FOR(ROW_TABLES * rows + p->y.taps * p->x.taps, ptrdiff_t);
    return s;
}

struct block {
    const struct job *job;
    struct box box;
    struct gemm gemm;                         // what all passes have in common, for the first group
    ptrdiff_t group, groups, inputs, filters; // the last two count one group's channels
    element *window;
    ptrdiff_t *a_rows, *runs;
    struct long_sums sums;
};

static void run_pass(struct block *b, ptrdiff_t channel, ptrdiff_t ky, ptrdiff_t kx) {
    const struct conv_plan *p = b->job->plan;
    ptrdiff_t channels = min(p->pass_channels, b->inputs - channel), depth = round_up(channels, DEPTH_UNIT);
    struct reach y = reach_of(&p->y, b->box.y, ky), x = reach_of(&p->x, b->box.x, kx);
    struct box box = {b->box.sample, b->group * b->inputs + channel, (b->groups - 1) * b->inputs + channels,
                      y.span, x.span};
    struct source source = source_of(b->job);
    struct window window = window_read(&source, &box, b->window);

    // Where a row of taps is contiguous, it is one run. That fills the lanes of a first layer.
    ptrdiff_t tap_stride = x.tap_step * window.pixel_stride, runs_across = tap_stride == depth ? 1 : x.taps;
    fill_table(b->runs, y.taps, y.tap_step * window.row_stride, runs_across, tap_stride);
    fill_table(b->a_rows, b->box.y.count, y.output_step * window.row_stride, b->box.x.count,
               x.output_step * window.pixel_stride);

    struct gemm g = b->gemm;
    g.a = window.data;
    g.run_count = y.taps * runs_across;
    g.run_length = runs_across == 1 ? x.taps * depth : depth;
    g.resumes = channel + ky + kx > 0;
    g.pauses = channel + channels < b->inputs || ky + y.taps < p->y.kernel || kx + x.taps < p->x.kernel;
    long_sums_settle(&b->sums, g.run_count * g.run_length, !g.pauses);
    gemm(&g);
    for (ptrdiff_t i = 1, stride = b->groups > 1 ? group_size(p) : 0; i < b->groups; i++) {
        g.a += b->inputs, g.b += stride;
        gemm_skip_columns(&g, b->filters);
        gemm(&g);
    }
    b->gemm.b += g.run_count * g.run_length * g.b_stride;
}

static void run_block(const struct job *job, const struct item *item) {
    const struct conv_plan *p = job->plan;
    struct scratch at = scratch_of(p);
    element *scratch = item->scratch;
    struct block b = {.job = job,
                      .box = block_box(p, item->index),
                      .inputs = p->input.channels / p->groups,
                      .filters = p->output.channels / p->groups,
                      .window = scratch + at.window,
                      .a_rows = (ptrdiff_t *)(scratch + at.tables)};
    b.group = b.box.channel / b.filters;
    b.groups = ceil_div(b.box.channels, b.filters);
    struct sink sink = sink_of(job);
    struct target target = target_open(&sink, &b.box, false, scratch);

    ptrdiff_t height = b.box.y.count, width = b.box.x.count, rows = height * width;
    ptrdiff_t *c_rows = b.a_rows + rows, *addend_rows = c_rows + rows, *carry_rows = addend_rows + rows;
    b.runs = b.a_rows + ROW_TABLES * rows;
    fill_table(c_rows, height, target.row_stride, width, target.pixel_stride);
    if (target.addend.data)
        fill_table(addend_rows, height, target.addend.row_stride, width, target.addend.pixel_stride);
    if (takes_passes(p))
        fill_table(carry_rows, 1, 0, rows, copied_stride(b.box.channels));
    b.gemm = (struct gemm){
        .rows = rows,
        .columns = min(b.box.channels, b.filters),
        .a_rows = b.a_rows,
        .runs = b.runs,
        .b = (const element *)job->weights + b.group * group_size(p) +
             b.box.channel % b.filters * p->filter_size,
        .b_stride = p->panel_width,
        .panel_stride = p->panel_width * p->filter_size,
        .c = target.data,
        .c_rows = c_rows,
        .addend = target.addend.data,
        .addend_rows = addend_rows,
        .bias = (const lane *)job->bias + b.box.channel,
        .clamp = job->epilogue.clamp,
        .rescale = rescale_of(job, b.box.channel),
        .carry = takes_passes(p) ? (total *)(scratch + at.carry) : NULL,
        .carry_rows = carry_rows,
    };
    b.sums =
        long_sums_in(scratch + at.totals, b.gemm.carry, rows * copied_stride(b.box.channels), p->filter_size);
    for (ptrdiff_t channel = 0; channel < b.inputs; channel += p->pass_channels)
        for (ptrdiff_t ky = 0; ky < p->y.kernel; ky += p->y.taps)
            for (ptrdiff_t kx = 0; kx < p->x.kernel; kx += p->x.taps)
                run_pass(&b, channel, ky, kx);
    target_close(&sink, &b.box, &target);
}

struct work direct_work(const struct job *job) {
    return (struct work){.main = {run_block, block_count(job->plan)},
                         .scratch_bytes = scratch_of(job->plan).end * SIZE};
}
