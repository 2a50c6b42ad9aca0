// Depthwise convolution and pooling. The lanes hold channels, or in a planar plan the pixels of a
// row, which needs no transpose in NCHW and wastes no lanes on few channels.
//
// Weights are [vector][ky][kx][LANES], where a planar plan repeats one channel across each vector.
#include "kernels/stencil.h"

#include "blocks.h"
#include "kernels/bytes.h"
#include "long_sums.h"

enum { WIDE_PLANE = 96 }; // WIDE_IMAGE, for a planar plan
enum { NEAR_TAPS = 4 };   // a dilation

static int64_t target_size(const struct conv_plan *p) {
    return p->planar ? plane_size(p->y.block, p->x.block)
                     : window_size(p->y.block, p->x.block, p->block_channels);
}

static int64_t source_size(const struct conv_plan *p) {
    ptrdiff_t rows = window_extent(&p->y), columns = window_extent(&p->x);
    return p->planar ? plane_size(rows, columns) : window_size(rows, columns, p->block_channels);
}

static int64_t summed_taps(const struct conv_plan *p) {
    return p->method == MAX_POOL ? 0 : (int64_t)p->y.kernel * p->x.kernel;
}

struct piece {
    const struct job *job;
    struct source source;
    struct box box;
    struct target target; // of the current pass
    element *window;
};

static void slide(const struct piece *piece, struct stencil *s, struct reach y, struct reach x) {
    const struct target *target = &piece->target;
    struct box box = {piece->box.sample, piece->box.channel, piece->box.channels, y.span, x.span};
    struct window window = window_read(&piece->source, &box, piece->window);
    bool planar = ((const struct conv_plan *)piece->job->plan)->planar;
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
    const struct window *addend = &target->addend;
    s->addend_stride = planar ? addend->row_stride : addend->pixel_stride;
    for (ptrdiff_t row = 0; row < (planar ? 1 : piece->box.y.count); row++) {
        s->input = window.data + row * y.output_step * window.row_stride;
        s->output = target->data + row * target->row_stride;
        s->addend = addend->data ? addend->data + row * addend->row_stride : NULL;
        stencil(s);
    }
}

// float16 sums would overflow before they were divided, so they are made at a smaller power of two.
static float average_weight(const struct conv_plan *p) {
    return SIZE < sizeof(float) && p->method == AVERAGE_POOL
               ? 1.f / (1 << (32 - __builtin_clz(p->y.kernel * p->x.kernel)))
               : 1;
}

static void run_pass(const struct piece *piece, ptrdiff_t ky, ptrdiff_t kx, bool first, bool last) {
    const struct job *job = piece->job;
    const struct conv_plan *p = job->plan;
    const lane *bias = job->bias;
    struct reach y = reach_of(&p->y, piece->box.y, ky), x = reach_of(&p->x, piece->box.x, kx);
    bool biased = first && p->method == DEPTHWISE;
    element ones[ELEMENTS];
    lane start[LANES];
    fill_elements(ones, average_weight(p), ELEMENTS);
    vec_store(start, vec_splat(biased ? bias[piece->box.channel] : piece->source.constant));
    struct stencil s = {
        .maximum = p->method == MAX_POOL,
        .weights = ones,
        .bias = start,
        .rescale = rescale_of(job, piece->box.channel),
        .clamp = last ? job->epilogue.clamp : (struct clamp){false, -INFINITY, INFINITY},
    };
    if (p->method == DEPTHWISE) {
        ptrdiff_t row = p->x.kernel * ELEMENTS;
        s.weights =
            (const element *)job->weights + piece->box.channel * p->filter_size + ky * row + kx * ELEMENTS;
        s.weight_line_stride = p->planar ? ELEMENTS : row;
        s.weight_tap_stride = p->planar ? row : ELEMENTS;
        s.next_weights = p->planar ? 0 : ELEMENTS * p->filter_size;
    }
    if (biased && !p->planar)
        s.bias = bias + piece->box.channel, s.next_bias = ELEMENTS;
    slide(piece, &s, y, x);
}

#if FLOATING
INLINE void multiply(element *sums, const element *factors, int factor_step, ptrdiff_t count) {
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
    const struct conv_plan *p = piece->job->plan;
    const struct box *box = &piece->box;
    element *factors = piece->window;
    float rows = 0;
    for (ptrdiff_t y = 0; y < box->y.count; y++) {
        if (rows != counted_taps(&p->y, box->y.start + y)) {
            rows = counted_taps(&p->y, box->y.start + y);
            for (ptrdiff_t x = 0; x < box->x.count; x++)
                factors[x] = 1 / (average_weight(p) * rows * counted_taps(&p->x, box->x.start + x));
        }
        element *sums = piece->target.data + y * piece->target.row_stride;
        if (p->planar)
            multiply(sums, factors, 1, box->x.count);
        else
            for (ptrdiff_t x = 0; x < box->x.count; x++)
                multiply(sums + x * piece->target.pixel_stride, factors + x, 0, box->channels);
    }
}
#endif

// The passes along one axis. Pooling leaves out those that meet only border, since its kernel can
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

// Between passes, sums wait in the carry.
static void run_piece(const struct job *job, struct box box, element *scratch) {
    const struct conv_plan *p = job->plan;
    struct sink sink = sink_of(job);
    struct target target = target_open(&sink, &box, false, scratch);
    struct piece piece = {job, source_of(job), box, target, scratch + target_size(p)};
    element *sums = piece.window + source_size(p);
    struct window carry = {sums, box.x.count * box.channels, box.channels};
    struct long_sums long_sums =
        long_sums_in(sums + target_size(p), sums, box.y.count * carry.row_stride, summed_taps(p));
    struct span y = passes_along(p, &p->y, box.y, p->input.height),
                x = passes_along(p, &p->x, box.x, p->input.width);
    for (ptrdiff_t i = 0; i < y.count; i++)
        for (ptrdiff_t j = 0; j < x.count; j++) {
            bool first = i + j == 0, last = i + j == y.count + x.count - 2;
            piece.target =
                last ? target : (struct target){sums, carry.row_stride, carry.pixel_stride, carry, true};
            piece.target.addend = first ? target.addend : carry;
            long_sums_settle(&long_sums, p->y.taps * p->x.taps, last);
            run_pass(&piece, y.start + i * y.step, x.start + j * x.step, first, last);
        }
#if FLOATING
    if (p->method == AVERAGE_POOL)
        divide_sums(&piece);
#endif
    target_close(&sink, &box, &target);
}

// The next outputs up to `end` that all need border, or that need none, in whole `unit`s.
static struct span alike_outputs(const struct axis *axis, ptrdiff_t size, ptrdiff_t start, ptrdiff_t end,
                                 ptrdiff_t unit) {
    ptrdiff_t extent = (unit - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
    ptrdiff_t units = alike_windows(start * axis->stride - axis->before, unit * axis->stride, extent,
                                    ceil_div(end - start, unit), size);
    return (struct span){start, min(units * unit, end - start), 1};
}

// Cuts the borders off a box, so that only they are copied.
static void run_pieces(const struct job *job, struct box block, element *scratch) {
    const struct conv_plan *p = job->plan;
    struct box box = block;
    ptrdiff_t bottom = block.y.start + block.y.count, right = block.x.start + block.x.count;
    for (ptrdiff_t y = block.y.start; y < bottom; y += box.y.count) {
        box.y = alike_outputs(&p->y, p->input.height, y, bottom, p->planar ? STENCIL_OUTPUTS : 1);
        for (ptrdiff_t x = block.x.start; x < right; x += box.x.count) {
            box.x = alike_outputs(&p->x, p->input.width, x, right, p->planar ? LANES : STENCIL_OUTPUTS);
            run_piece(job, box, scratch);
        }
    }
}

static void run_block(const struct job *job, const struct item *item) {
    const struct conv_plan *p = job->plan;
    struct box box = block_box(p, item->index);
    ptrdiff_t end = box.channel + box.channels;
    bool cut = p->planar ? p->input.width >= WIDE_PLANE
                         : p->input.channel_stride == 1 && p->input.width >= WIDE_IMAGE;
    // The pieces' windows would be mostly overlap, where a pass's taps are far apart.
    cut &= (p->y.taps == 1 || p->y.dilation <= NEAR_TAPS) && (p->x.taps == 1 || p->x.dilation <= NEAR_TAPS);
    for (box.channels = p->planar ? 1 : box.channels; box.channel < end; box.channel += box.channels)
        (cut ? run_pieces : run_piece)(job, box, item->scratch);
}

struct work stencil_work(const struct job *job) {
    const struct conv_plan *p = job->plan;
    int64_t carry = takes_passes(p) ? target_size(p) + long_sums_size(target_size(p), summed_taps(p)) : 0;
    return (struct work){.main = {run_block, block_count(p)},
                         .scratch_bytes = (target_size(p) + source_size(p) + carry) * SIZE};
}
