// Winograd mixes the pixels of a tile, so a NaN or a huge value would spoil outputs that never covered it.
// Such tiles are rare. They are found by their energy, the sum of their squares, and worked out directly.
#pragma once

#include "window.h"

#define has_outlier PER_BACKEND(has_outlier)
#define convolve_tile PER_BACKEND(convolve_tile)

// A tile has an outlier if its energy is this many times that of some output's patch. Smooth data has about
// 4, and Winograd's error grows with the root: so it stays within 11 times the usual, patch by patch.
enum { UNEVEN_ENERGY = 512, PROBES = 4, MAX_TILE_SIDE = 8 };

// What the input transform notes of a tile. Every patch that meets the image holds a probed pixel.
struct energies {
    float tile, probes[PROBES];
};

// True of nearly all tiles, and never of one that `has_outlier`. The margin is for the sums' rounding, so
// that the way in which threads share them decides nothing.
INLINE bool is_surely_even(const struct energies *e) {
    bool even = e->tile < INFINITY;
    UNROLL
    for (int i = 0; i < PROBES; i++)
        even &= e->tile <= 0.9f * UNEVEN_ENERGY * e->probes[i];
    return even;
}

// Along one axis of a tile, whose pixels start at `start`: the probes' places in it. One that would lie
// in the padding moves to the image's edge, where the same patches hold it.
INLINE ptrdiff_t probe_place(int which, ptrdiff_t start, ptrdiff_t size, int tile, int kernel) {
    ptrdiff_t position = max(0, min(start + (which ? tile : kernel) - 1, size - 1));
    return max(0, min(position - start, tile + kernel - 2));
}

struct tile {
    const struct source *source;
    struct box pixels;   // with all their channels
    struct box outputs;  // those inside the image
    ptrdiff_t top, left; // where in `pixels` the first of their patches starts
    ptrdiff_t kernel;
    element *window; // scratch for the pixels or the outputs, of `window_channels` or a panel's
    ptrdiff_t window_channels;
};

bool has_outlier(const struct tile *t);

// For one panel of outputs. Its `taps` are [input channel][tap][output channel], and lack the factor `gain`.
void convolve_tile(const struct tile *t, const element *taps, float gain, const struct sink *sink);
