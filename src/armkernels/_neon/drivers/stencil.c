// Depthwise convolution and pooling. The lanes hold channels, or in a planar plan the pixels of a
// row, which needs no transpose in NCHW and wastes no lanes on few channels.
//
// Weights are [vector][ky][kx][LANES], where a planar plan repeats one channel across each vector.
#include "kernels/stencil.h"

#include <math.h>

#include "blocks.h"
#include "kernels/bytes.h"

// Narrower images are copied whole, in less time than their pieces take to start.
enum { WIDE_PLANE = 96, WIDE_IMAGE = 20 };

static int64_t vector_floats(const struct conv_plan *p) { return (int64_t)p->y.kernel * p->x.kernel * LANES; }

int64_t stencil_weight_floats(const struct conv_plan *p) {
    return p->method != DEPTHWISE ? 0
                                  : ceil_div(p->output.channels, p->planar ? 1 : LANES) * vector_floats(p);
}

static int64_t target_floats(const struct conv_plan *p) {
    return p->planar ? plane_floats(p->y.block, p->x.block)
                     : window_floats(p->y.block, p->x.block, p->block_channels);
}

static int64_t source_floats(const struct conv_plan *p) {
    ptrdiff_t rows = window_extent(&p->y), columns = window_extent(&p->x);
    return p->planar ? plane_floats(rows, columns) : window_floats(rows, columns, p->block_channels);
}

struct piece {
    const struct conv *conv;
    struct source source;
    struct box box;
    struct target target;
    float *window;
};

static void slide(const struct piece *piece, struct stencil *s, struct reach y, struct reach x) {
    const struct target *target = &piece->target;
    struct box box = {piece->box.sample, piece->box.channel, piece->box.channels, y.span, x.span};
    struct window window = window_read(&piece->source, &box, piece->window);
    bool planar = piece->conv->plan.planar;
    const struct reach *across = planar ? &x : &y, *along = planar ? &y : &x;
    ptrdiff_t stride_along = planar ? window.row_stride : window.pixel_stride;
    s->evens = planar && x.output_step == 2;
    s->lines = across->taps;
    s->line_stride = across->tap_step * (planar ? window.pixel_stride : window.row_stride);
    s->taps = along->taps;
    s->tap_stride = along->tap_step * stride_along;
    s->input_stride = along->output_step * stride_along;
    s->outputs = planar ? piece->box.y.count : piece->box.x.count;
    s->output_stride = planar ? target->row_stride : target->pixel_stride;
    s->width = planar ? piece->box.x.count : box.channels;
    const float *addend = s->addend;
    for (ptrdiff_t row = 0; row < (planar ? 1 : piece->box.y.count); row++) {
        s->input = window.data + row * y.output_step * window.row_stride;
        s->output = target->data + row * target->row_stride;
        s->addend = addend ? addend + row * target->row_stride : NULL;
        stencil(s);
    }
}

static void run_pass(const struct piece *piece, ptrdiff_t ky, ptrdiff_t kx, bool first, bool last) {
    const struct conv *conv = piece->conv;
    const struct conv_plan *p = &conv->plan;
    struct reach y = reach_of(&p->y, piece->box.y, ky), x = reach_of(&p->x, piece->box.x, kx);
    bool biased = first && p->method == DEPTHWISE;
    float ones[LANES], start[LANES];
    fill_floats(ones, 1, LANES);
    fill_floats(start, biased ? conv->output.bias[piece->box.channel] : piece->source.constant, LANES);
    struct stencil s = {
        .maximum = p->method == MAX_POOL,
        .weights = ones,
        .bias = start,
        .addend = first ? piece->target.addend : piece->target.data,
        .clamp = last ? conv->output.activation.clamp : (struct clamp){false, -INFINITY, INFINITY},
    };
    if (p->method == DEPTHWISE) {
        ptrdiff_t row = p->x.kernel * LANES,
                  vector = p->planar ? piece->box.channel : piece->box.channel / LANES;
        s.weights = conv->weights + vector * vector_floats(p) + ky * row + kx * LANES;
        s.weight_line_stride = p->planar ? LANES : row;
        s.weight_tap_stride = p->planar ? row : LANES;
        s.next_weights = p->planar ? 0 : vector_floats(p);
    }
    if (biased && !p->planar)
        s.bias = conv->output.bias + piece->box.channel, s.next_bias = LANES;
    slide(piece, &s, y, x);
}

INLINE void multiply(float *sums, const float *factors, int factor_step, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec factor = factor_step ? vec_load(factors + i) : vec_splat(*factors);
        vec_store_upto(sums + i, vec_mul(vec_load_upto(sums + i, count - i), factor), count - i);
    }
}

static float counted_taps(const struct axis *axis, ptrdiff_t output) {
    ptrdiff_t start = output * axis->stride - axis->before;
    return min(start + axis->kernel, axis->counted_to) - max(start, axis->counted_from);
}

// Turns sums into averages. The window has served, and holds a row's factors.
static void divide_sums(const struct piece *piece) {
    const struct conv_plan *p = &piece->conv->plan;
    const struct box *box = &piece->box;
    float *factors = piece->window, rows = 0;
    for (ptrdiff_t y = 0; y < box->y.count; y++) {
        if (rows != counted_taps(&p->y, box->y.start + y)) {
            rows = counted_taps(&p->y, box->y.start + y);
            for (ptrdiff_t x = 0; x < box->x.count; x++)
                factors[x] = 1 / (rows * counted_taps(&p->x, box->x.start + x));
        }
        float *sums = piece->target.data + y * piece->target.row_stride;
        if (p->planar)
            multiply(sums, factors, 1, box->x.count);
        else
            for (ptrdiff_t x = 0; x < box->x.count; x++)
                multiply(sums + x * piece->target.pixel_stride, factors + x, 0, box->channels);
    }
}

// The passes along one axis. Pooling leaves out those that meet only padding, since its kernel can
// be enormous at no cost to the caller.
static struct span passes_along(const struct conv_plan *p, const struct axis *axis, struct span outputs,
                                ptrdiff_t size) {
    if (axis->taps == axis->kernel)
        return (struct span){0, 1, axis->taps};
    ptrdiff_t first = 0, end = axis->kernel, start = outputs.start * axis->stride - axis->before;
    if (p->method != DEPTHWISE) {
        first = max(0, -start - (outputs.count - 1) * axis->stride) / axis->taps * axis->taps;
        end = min(end, size - start);
    }
    return (struct span){first, ceil_div(end - first, axis->taps), axis->taps};
}

static void run_piece(const struct conv *conv, struct box box, float *scratch) {
    const struct conv_plan *p = &conv->plan;
    struct piece piece = {
        .conv = conv,
        .source = {conv->input, &p->input, p->padding, p->method == MAX_POOL ? -INFINITY : 0},
        .box = box,
        .target = target_open(&conv->output, &p->output, &box, false, scratch),
        .window = scratch + target_floats(p)};
    struct span y = passes_along(p, &p->y, box.y, p->input.height),
                x = passes_along(p, &p->x, box.x, p->input.width);
    for (ptrdiff_t i = 0; i < y.count; i++)
        for (ptrdiff_t j = 0; j < x.count; j++)
            run_pass(&piece, y.start + i * y.step, x.start + j * x.step, i + j == 0,
                     i + j == y.count + x.count - 2);
    if (p->method == AVERAGE_POOL)
        divide_sums(&piece);
    target_close(&conv->output, &p->output, &box, &piece.target);
}

// The next outputs up to `end` that all need padding, or that need none, in whole `unit`s.
static struct span alike_outputs(const struct axis *axis, ptrdiff_t size, ptrdiff_t start, ptrdiff_t end,
                                 ptrdiff_t unit) {
    ptrdiff_t extent = (unit - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
    ptrdiff_t units = alike_windows(start * axis->stride - axis->before, unit * axis->stride, extent,
                                    ceil_div(end - start, unit), size);
    return (struct span){start, min(units * unit, end - start), 1};
}

// Cuts the borders off a box, so that only they are copied.
static void run_pieces(const struct conv *conv, struct box block, float *scratch) {
    const struct conv_plan *p = &conv->plan;
    struct box box = block;
    ptrdiff_t bottom = block.y.start + block.y.count, right = block.x.start + block.x.count;
    for (ptrdiff_t y = block.y.start; y < bottom; y += box.y.count) {
        box.y = alike_outputs(&p->y, p->input.height, y, bottom, p->planar ? STENCIL_OUTPUTS : 1);
        for (ptrdiff_t x = block.x.start; x < right; x += box.x.count) {
            box.x = alike_outputs(&p->x, p->input.width, x, right, p->planar ? LANES : STENCIL_OUTPUTS);
            run_piece(conv, box, scratch);
        }
    }
}

static void run_block(const void *job, const struct item *item) {
    const struct conv *conv = job;
    const struct conv_plan *p = &conv->plan;
    struct box box = block_box(p, item->index);
    ptrdiff_t end = box.channel + box.channels;
    bool cut = p->planar ? p->input.width >= WIDE_PLANE
                         : p->input.channel_stride == 1 && p->input.width >= WIDE_IMAGE;
    for (box.channels = p->planar ? 1 : box.channels; box.channel < end; box.channel += box.channels)
        (cut ? run_pieces : run_piece)(conv, box, item->scratch);
}

struct work stencil_work(const struct conv *conv) {
    const struct conv_plan *p = &conv->plan;
    return (struct work){.job = conv,
                         .threads = p->threads,
                         .main = {run_block, block_count(p)},
                         .scratch_floats = target_floats(p) + source_floats(p)};
}
