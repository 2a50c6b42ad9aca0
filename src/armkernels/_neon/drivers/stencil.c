// Depthwise convolution and pooling. The lanes hold channels, or in a planar plan the pixels of a
// row, which needs no transpose in NCHW and wastes no lanes on few channels.
//
// Weights are [vector][ky][kx][LANES], where a planar plan repeats one channel across each vector.
#include "kernels/stencil.h"

#include <math.h>

#include "blocks.h"
#include "kernels/bytes.h"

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

static void run_pass(const struct piece *piece, ptrdiff_t ky, ptrdiff_t kx) {
    const struct conv *conv = piece->conv;
    const struct conv_plan *p = &conv->plan;
    struct reach y = reach_of(&p->y, piece->box.y, ky), x = reach_of(&p->x, piece->box.x, kx);
    bool first = ky + kx == 0, last = ky + y.taps == p->y.kernel && kx + x.taps == p->x.kernel;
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

static float counted_taps(const struct axis *axis, ptrdiff_t output) {
    ptrdiff_t start = output * axis->stride - axis->before;
    return min(start + axis->kernel, axis->counted_to) - max(start, axis->counted_from);
}

// Turns sums into averages. The window has served, and holds each column's count.
static void divide_sums(const struct piece *piece) {
    const struct conv_plan *p = &piece->conv->plan;
    const struct box *box = &piece->box;
    float *counts = piece->window;
    for (ptrdiff_t x = 0; x < box->x.count; x++)
        counts[x] = counted_taps(&p->x, box->x.start + x);
    for (ptrdiff_t y = 0; y < box->y.count; y++) {
        vec rows = vec_splat(counted_taps(&p->y, box->y.start + y));
        for (ptrdiff_t x = 0; x < box->x.count; x += p->planar ? LANES : 1) {
            ptrdiff_t width = p->planar ? min(LANES, box->x.count - x) : box->channels;
            vec columns = p->planar ? vec_load(counts + x) : vec_splat(counts[x]);
            vec scale = vec_div(vec_splat(1), vec_mul(rows, columns));
            float *sums = piece->target.data + y * piece->target.row_stride + x * piece->target.pixel_stride;
            for (ptrdiff_t i = 0; i < width; i += LANES)
                vec_store_upto(sums + i, vec_mul(vec_load_upto(sums + i, width - i), scale), width - i);
        }
    }
}

static void run_piece(const struct conv *conv, struct box box, float *scratch) {
    const struct conv_plan *p = &conv->plan;
    struct piece piece = {
        .conv = conv,
        .source = {conv->input, &p->input, p->padding, p->method == MAX_POOL ? -INFINITY : 0},
        .box = box,
        .target = target_open(&conv->output, &p->output, &box, false, scratch),
        .window = scratch + target_floats(p)};
    for (ptrdiff_t ky = 0; ky < p->y.kernel; ky += p->y.taps)
        for (ptrdiff_t kx = 0; kx < p->x.kernel; kx += p->x.taps)
            run_pass(&piece, ky, kx);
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

static void run_block(const void *job, const struct item *item) {
    const struct conv *conv = job;
    const struct conv_plan *p = &conv->plan;
    struct box block = block_box(p, item->index), box = block;
    if (p->planar) {
        for (box.channels = 1; box.channel < block.channel + block.channels; box.channel++)
            run_piece(conv, box, item->scratch);
    } else if (p->input.channel_stride != 1) {
        run_piece(conv, block, item->scratch);
    } else { // only the borders are copied
        ptrdiff_t bottom = block.y.start + block.y.count, right = block.x.start + block.x.count;
        for (ptrdiff_t y = block.y.start; y < bottom; y += box.y.count) {
            box.y = alike_outputs(&p->y, p->input.height, y, bottom, 1);
            for (ptrdiff_t x = block.x.start; x < right; x += box.x.count) {
                box.x = alike_outputs(&p->x, p->input.width, x, right, STENCIL_OUTPUTS);
                run_piece(conv, box, item->scratch);
            }
        }
    }
}

struct work stencil_work(const struct conv *conv) {
    const struct conv_plan *p = &conv->plan;
    return (struct work){.job = conv,
                         .threads = p->threads,
                         .main = {run_block, block_count(p)},
                         .scratch_floats = target_floats(p) + source_floats(p)};
}
