// How direct convolution and the stencils cut their work. An item is a box of outputs. It is summed
// in passes, each over a few taps and channels, so that its window stays small whatever the kernel.
#pragma once

#include "conv.h"

// A block of channels is either some whole groups or part of one. This is the larger of the two.
INLINE ptrdiff_t channel_span(const struct conv_plan *p) {
    return max(p->block_channels, p->output.channels / p->groups);
}

INLINE ptrdiff_t block_count(const struct conv_plan *p) {
    const struct images *out = &p->output;
    ptrdiff_t span = channel_span(p);
    return out->samples * ceil_div(out->channels, span) * ceil_div(span, p->block_channels) *
           ceil_div(out->height, p->y.block) * ceil_div(out->width, p->x.block);
}

INLINE struct span peel_block(ptrdiff_t *index, ptrdiff_t size, ptrdiff_t block) {
    ptrdiff_t start = peel(index, ceil_div(size, block)) * block;
    return (struct span){start, min(block, size - start), 1};
}

// Neighbouring items share their weights.
INLINE struct box block_box(const struct conv_plan *p, ptrdiff_t index) {
    struct span x = peel_block(&index, p->output.width, p->x.block);
    struct span y = peel_block(&index, p->output.height, p->y.block);
    struct span part = peel_block(&index, channel_span(p), p->block_channels);
    struct span whole = peel_block(&index, p->output.channels, channel_span(p));
    return (struct box){index, whole.start + part.start, min(whole.count, part.count), y, x};
}

// The inputs along one axis that a pass reads, and the way through its window.
struct reach {
    struct span span;
    ptrdiff_t taps, tap_step, output_step;
};

INLINE struct reach reach_of(const struct axis *axis, struct span outputs, ptrdiff_t first_tap) {
    ptrdiff_t start = outputs.start * axis->stride - axis->before + first_tap * axis->dilation;
    ptrdiff_t taps = min(axis->taps, axis->kernel - first_tap);
    if (axis->taps == 1) // leaves out what the stride skips
        return (struct reach){{start, outputs.count, axis->stride}, 1, 0, 1};
    ptrdiff_t count = (outputs.count - 1) * axis->stride + (taps - 1) * axis->dilation + 1;
    return (struct reach){{start, count, 1}, taps, axis->dilation, min(axis->stride, count)};
}

// The longest reach of any pass.
INLINE ptrdiff_t window_extent(const struct axis *axis) {
    return reach_of(axis, (struct span){0, axis->block, 1}, 0).span.count;
}

INLINE bool takes_passes(const struct conv_plan *p) {
    return p->y.taps < p->y.kernel || p->x.taps < p->x.kernel ||
           p->pass_channels < p->input.channels / p->groups;
}
