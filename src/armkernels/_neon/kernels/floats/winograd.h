// Winograd's 2-D transforms, with channels in the lanes. F(tile, kernel) turns a square of
// side = tile + kernel - 1 pixels into as many points, which go row by row.
#pragma once

#include "kernels/window.h"

#define winograd_variant PER_BACKEND(winograd_variant)

// All three work on whole vectors of channels.

// A row of tiles, to points[point][tile][channel].
struct input_tiles {
    struct window window;
    ptrdiff_t tiles, channels;
    element *points;
    ptrdiff_t point_stride, tile_stride;
};

// taps[filter][tap][PANEL] to one row of points[point][filter][PANEL], in the first `channels` of each
// PANEL. A row at a time, the transformed weights can stay in L1.
struct filter_panel {
    const element *taps;
    ptrdiff_t filters, channels;
    element *points;
    ptrdiff_t point_stride, row;
};

// points[tile][point][PANEL] to a row of tiles, plus the bias and addend, clamped.
struct output_tiles {
    const element *points;
    ptrdiff_t tile_stride, tiles, channels;
    const element *bias;
    struct clamp clamp;
    struct target target;
};

// Together the transforms give the convolution times a constant, which the caller takes out of
// the weights beforehand. _planner/variants.py has it.
struct variant {
    ptrdiff_t tile, kernel;
    void (*input)(const struct input_tiles *);
    void (*filter)(const struct filter_panel *);
    void (*output)(const struct output_tiles *);
};

// NULL if there is none.
const struct variant *winograd_variant(ptrdiff_t tile, ptrdiff_t kernel);
