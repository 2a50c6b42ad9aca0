// Winograd's 2-D transforms, with channels in the lanes. F(tile, kernel) turns a square of
// side = tile + kernel - 1 pixels into as many points, which go row by row.
#pragma once

#include "gemm.h"
#include "outliers.h"

#define winograd_variant PER_BACKEND(winograd_variant)

// In int8, a point takes two elements and a product four. Strides count elements all the same.
enum {
    POINT_WIDTH = FLOATING ? 1 : 2,
    PRODUCT_WIDTH = sizeof(lane) / SIZE,
    POINT_LANES = ELEMENTS / POINT_WIDTH,
    POINT_PANEL = FLOATING ? +PANEL : +ELEMENTS, // the output channels of one GEMM
    POINT_ROW = POINT_PANEL * POINT_WIDTH,
    PRODUCT_ROW = POINT_PANEL * PRODUCT_WIDTH,
};

// One panel of one run. C is its own addend, if it has one.
#if FLOATING
#define point_gemm gemm
#else
#define point_gemm PER_BACKEND(point_gemm)
void point_gemm(const struct gemm *g);
#endif

// All three work on whole vectors of channels.

// A row of tiles, to points[point][tile][channel].
struct input_tiles {
    struct window window;
    ptrdiff_t tiles, channels;
    element *points;
    ptrdiff_t point_stride, tile_stride;
    struct energies *energies; // NULL, or each tile's, which these channels' are added to
    const struct box *box;     // with them, where the window lies
    const struct images *images;
};

// taps[filter][tap][panel] to one row of points, as points[filter][point][panel]. A row at a time, the
// transformed weights can stay in L1.
struct filter_panel {
    const element *taps;
    ptrdiff_t filters;
    element *points;
    ptrdiff_t row;
};

// points[tile][point][panel] to a row of tiles, plus the bias and addend, rescaled and clamped.
struct output_tiles {
    const element *points;
    ptrdiff_t tile_stride, tiles, channels;
    const lane *bias;
    struct clamp clamp;
    struct rescale rescale;
    struct target target;
    bool *overflowed; // in float16: set for each tile with an output that is not finite
};

// Where one vector of channels goes, for one row of such a tile.
struct output_row {
    ptrdiff_t channel, in_target, in_addend;
    vec bias;
    bool has_bias, adds; // whether the bias is in the sums already; whether there is an addend
};

// Together the transforms give the convolution times `gain`. In floating point the caller takes it
// out of the weights beforehand, and _planner/variants.py has it.
struct variant {
    ptrdiff_t tile, kernel;
    float (*gain)(void);
    void (*input)(const struct input_tiles *);
    void (*filter)(const struct filter_panel *);
    void (*output)(const struct output_tiles *);
};

// NULL if there is none.
const struct variant *winograd_variant(ptrdiff_t tile, ptrdiff_t kernel);
