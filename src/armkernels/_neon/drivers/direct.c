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
    int64_t window, carry, totals, starts, tables, end;
};

enum { ROW_TABLES = 4 };

static bool needs_carry(const struct conv_plan *p) {
    if (SIZE == 2 && p->y.taps == p->y.kernel && p->x.taps == p->x.kernel)
        return 2 * p->pass_channels < p->input.channels / p->groups;
    return takes_passes(p) || is_dynamic(p) || (!FLOATING && p->weight_zeros);
}

static struct scratch scratch_of(const struct conv_plan *p) {
    ptrdiff_t groups = ceil_div(p->block_channels, p->output.channels / p->groups);
    ptrdiff_t channels = (groups - 1) * (p->input.channels / p->groups) + p->pass_channels;
    int64_t rows = (int64_t)p->y.block * p->x.block;
    struct scratch s = {.window = window_size(p->y.block, p->x.block, p->block_channels)};
    s.carry = s.window + window_size(window_extent(&p->y), window_extent(&p->x), channels + DEPTH_UNIT - 1);
    int64_t sums = needs_carry(p) ? rows * (p->block_channels + LINE + DEPTH_UNIT) + ELEMENTS : 0;
    s.totals = s.carry + ROOM_FOR(sums, total);
    s.starts = s.totals + long_sums_size(sums, p->filter_size);
    s.tables = s.starts + (is_dynamic(p) ? ROOM_FOR(p->block_channels + LANES, lane) : 0);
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

// `group` counts from the block's first.
INLINE void multiply(const struct block *b, const struct gemm *g, ptrdiff_t group, ptrdiff_t channels) {
#if !FLOATING
    const struct conv_plan *p = b->job->plan;
    if (p->weight_zeros) {
        const lane *zeros = (const lane *)b->job->bias + p->weight_zeros + b->box.channel;
        return gemm_centred(g, zeros + group * b->filters, channels);
    }
#endif
    (void)b, (void)group, (void)channels, gemm(g);
}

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
    g.pauses = is_dynamic(p) || channel + channels < b->inputs || ky + y.taps < p->y.kernel ||
               kx + x.taps < p->x.kernel;
    long_sums_settle(&b->sums, g.run_count * g.run_length, !g.pauses);
    multiply(b, &g, 0, channels);
    for (ptrdiff_t i = 1, stride = b->groups > 1 ? group_size(p) : 0; i < b->groups; i++) {
        g.a += b->inputs, g.b += stride;
        gemm_skip_columns(&g, b->filters);
        multiply(b, &g, i, channels);
    }
    b->gemm.b += g.run_count * g.run_length * g.b_stride;
}

// Dynamic sums start from what the input's zero point will add to them, negated.
static const lane *start_sums(const struct job *job, const struct box *box, lane *starts) {
    const uint32_t *filter_sums = (const uint32_t *)job->bias + box->channel;
    uint32_t factor = (uint32_t)-(int32_t)grid_of(job)->zero;
    for (ptrdiff_t i = 0; i < box->channels; i++)
        starts[i] = (lane)(int32_t)(factor * filter_sums[i]);
    return starts;
}

// Takes them from the carry to the output.
static void finish_sums(const struct job *job, const struct box *box, const int32_t *carry) {
    const struct conv_plan *p = job->plan;
    const struct images *out = &p->output, *in = &p->residual;
    const float *columns = (const float *)job->bias + box->channel;
    struct job in_floats = *job;
    in_floats.scales = job->operands[LATE_TERMS];
    in_floats.shifts = in_floats.scales ? (const float *)in_floats.scales + out->channels : NULL;
    struct sums s = {.data = carry,
                     .rows = box->x.count,
                     .stride = copied_stride(box->channels),
                     .columns = box->channels,
                     .channel = box->channel,
                     .scale = grid_of(job)->scale,
                     .scales = columns + FILTER_SCALES * (out->channels + ELEMENTS),
                     .biases = columns + FILTER_BIASES * (out->channels + ELEMENTS),
                     .residual_stride = in->pixel_stride,
                     .output_stride = out->pixel_stride};
    for (ptrdiff_t y = box->y.start; y < box->y.start + box->y.count; y++, s.data += s.rows * s.stride) {
        s.output = (float *)job->output + images_offset(out, box->sample, box->channel, y, box->x.start);
        if (job->residual)
            s.residual =
                (const float *)job->residual + images_offset(in, box->sample, box->channel, y, box->x.start);
        if (p->int32_output)
            for (ptrdiff_t x = 0; x < s.rows; x++)
                memcpy(s.output + x * s.output_stride, s.data + x * s.stride, s.columns * sizeof *s.data);
        else
            scale_sums(&in_floats, &s);
    }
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
    struct target target =
        is_dynamic(p) ? (struct target){.data = scratch} : target_open(&sink, &b.box, false, scratch);

    ptrdiff_t height = b.box.y.count, width = b.box.x.count, rows = height * width;
    ptrdiff_t *c_rows = b.a_rows + rows, *addend_rows = c_rows + rows, *carry_rows = addend_rows + rows;
    b.runs = b.a_rows + ROW_TABLES * rows;
    fill_table(c_rows, height, target.row_stride, width, target.pixel_stride);
    if (target.addend.data)
        fill_table(addend_rows, height, target.addend.row_stride, width, target.addend.pixel_stride);
    if (needs_carry(p))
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
        .bias = is_dynamic(p) ? start_sums(job, &b.box, (lane *)(scratch + at.starts))
                              : (const lane *)job->bias + b.box.channel,
        .clamp = job->epilogue.clamp,
        .rescale = rescale_of(job, b.box.channel),
        .carry = needs_carry(p) ? (total *)(scratch + at.carry) : NULL,
        .carry_rows = carry_rows,
    };
    b.sums =
        long_sums_in(scratch + at.totals, b.gemm.carry, rows * copied_stride(b.box.channels), p->filter_size);
    for (ptrdiff_t channel = 0; channel < b.inputs; channel += p->pass_channels)
        for (ptrdiff_t ky = 0; ky < p->y.kernel; ky += p->y.taps)
            for (ptrdiff_t kx = 0; kx < p->x.kernel; kx += p->x.taps)
                run_pass(&b, channel, ky, kx);
    if (is_dynamic(p))
        finish_sums(job, &b.box, (const int32_t *)b.gemm.carry);
    else
        target_close(&sink, &b.box, &target);
}

struct work direct_work(const struct job *job) {
    return (struct work){.main = {run_block, block_count(job->plan)},
                         .scratch_bytes = scratch_of(job->plan).end * SIZE};
}
