// The plan that convolutions and pools share, and the three drivers that serve it.
#pragma once

#include "drivers.h"
#include "kernels/sums.h"
#include "kernels/window.h"

#define conv_check PER_BACKEND(conv_check)
#define conv_work PER_BACKEND(conv_work)
#define direct_work PER_BACKEND(direct_work)
#define stencil_work PER_BACKEND(stencil_work)
#define winograd_work PER_BACKEND(winograd_work)

enum method { DIRECT, WINOGRAD, DEPTHWISE, MAX_POOL, AVERAGE_POOL };

// How the kernel slides along one axis, and how that axis is cut up.
PLAN_STRUCT(axis, {
    ptrdiff_t kernel, stride, dilation;
    ptrdiff_t before;                   // padding; negative where the first output starts inside the image
    ptrdiff_t block;                    // outputs in a work item
    ptrdiff_t taps;                     // of the kernel, in one pass over a block
    ptrdiff_t counted_from, counted_to; // the positions that an average divides by
});

PLAN_STRUCT(conv_plan, {
    ptrdiff_t method;
    struct images input, output, residual;
    struct axis y, x;
    ptrdiff_t border, zero; // `zero` is the element that stands for 0, which a constant border holds
    ptrdiff_t groups;
    ptrdiff_t filter_size;    // packed weights for each output channel
    ptrdiff_t panel_width;    // output channels whose weights are interleaved
    ptrdiff_t block_channels; // output channels in a work item; for Winograd, those that take a pass together
    ptrdiff_t pass_channels;  // input channels in one pass over a block
    ptrdiff_t planar;         // depthwise and pooling: the lanes hold pixels, not channels
    ptrdiff_t tile;           // Winograd: the side of an output tile
    ptrdiff_t block_tiles;    // Winograd: tiles that are transformed and multiplied together
    ptrdiff_t sharers;        // Winograd: if not 0, this many threads fill one block, then split its channels
    ptrdiff_t expand_weights; // Winograd: the weights come plain, and are transformed in the cache
    ptrdiff_t stays_local;    // Winograd: tiles with an outlier are worked out directly
    ptrdiff_t float32_input, float32_output; // in float16: the array is converted on its way
    ptrdiff_t weight_zeros; // int8: where in the bias the weights' zero points start, or 0 if there are none
    ptrdiff_t int32_output; // int8, with float32_output: the sums are stored as they are
});

// int8 with float32_output is "dynamic": the input's scale and zero point are an operand, GRID. The bias then
// has these rows, each ELEMENTS longer than the channels. LATE_TERMS, if any, has the epilogue's scales and
// then its shifts.
enum { GRID = SCALES, LATE_TERMS = SHIFTS };
enum { FILTER_SUMS, FILTER_ZEROS, FILTER_SCALES, FILTER_BIASES, DYNAMIC_ROWS };

INLINE bool is_dynamic(const struct conv_plan *p) { return !FLOATING && p->float32_output; }

INLINE const struct grid *grid_of(const struct job *job) { return job->operands[GRID]; }

INLINE ptrdiff_t kernel_span(const struct axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

INLINE element border_value(const struct conv_plan *p) {
    return p->method == MAX_POOL ? LOWEST : (element)p->zero;
}

INLINE struct source source_of(const struct job *job) {
    const struct conv_plan *p = job->plan;
    element constant = is_dynamic(p) ? (element)grid_of(job)->zero : border_value(p);
    return (struct source){job->input, &p->input, p->border, constant, p->float32_input};
}

INLINE struct sink sink_of(const struct job *job) {
    const struct conv_plan *p = job->plan;
    return (struct sink){job, &p->output, &p->residual, p->float32_output};
}

const char *conv_check(const struct job *job, int64_t needs[]);
struct work conv_work(const struct job *job); // picks one of the three
struct work direct_work(const struct job *job);
struct work stencil_work(const struct job *job);
struct work winograd_work(const struct job *job);
