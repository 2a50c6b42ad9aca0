// The plan of camera.c, and the state of one of its items.
#pragma once

#include <stdlib.h>

#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/images.h"
#include "kernels/pixel_bytes.h"

#define COLOURS 3

enum {
    PIXEL_BYTES = 4,      // once gathered
    STRIP = 256,          // columns, for which `struct scratch` takes about half of L1
    RUN = 2 * QUAD_BYTES, // pixels that share a quad of chroma
};

// One channel of a frame, in bytes from the input's start. Strides may be negative. I420 puts two rows
// of chroma in one row of the array, so with padding they are evenly spaced only in pairs.
PLAN_STRUCT(plane, {
    ptrdiff_t offset, pair_stride, odd_row_offset, pixel_stride;
    ptrdiff_t row_shift, column_shift; // 1 where two pixels share a sample
});

// The frame is resized to `scaled`, and begins at `start` in the output: before 0, if it is cropped.
PLAN_STRUCT(axis, { ptrdiff_t size, scaled, start; });

PLAN_STRUCT(camera_plan, {
    struct images output; // of 1 or 3 channels
    struct axis down, across;
    ptrdiff_t yuv;       // whether the planes are Y, U and V
    ptrdiff_t reversed;  // whether the output has the last colour first
    ptrdiff_t band_rows; // a band works out its columns' taps again, so it should have many
    ptrdiff_t sample_stride, output_type;
    struct plane planes[COLOURS]; // one for each channel; the last two have the same shifts and pixel stride
});

OWN_OPERANDS(COLOURING = WEIGHTS); // a `struct colours`

struct colours {
    float factors[COLOURS], offsets[COLOURS], bars[COLOURS]; // in the output's order; bars are normalised
    float luma_gain, luma_offset, red_v, green_u, green_v, blue_u;
};

// Tables and pixels have the first tap of every column, and then the second.
struct scratch {
    uint8_t pixels[2][STRIP * PIXEL_BYTES];
    float weights[STRIP];
    float stretched[2][COLOURS][STRIP]; // source row i is in slot i % 2
    uint32_t offsets[2][2][STRIP]; // from a row's lowest byte: for the first plane, and for the other two
};

// An item's columns, and what its scratch holds.
struct strip {
    const struct camera_plan *plan;
    const struct colours *colours;
    const uint8_t *input;
    void *output;
    struct scratch *scratch;
    ptrdiff_t x, count;     // in the output; only those that show the frame
    ptrdiff_t taps;         // for each column: 1 if the frame keeps its size, or else 2
    ptrdiff_t packed_rows;  // rows that start before this offset can be gathered by whole pixels
    ptrdiff_t chroma_row;   // the row of the last two planes that was gathered last
    ptrdiff_t stretched[2]; // the row in each slot
};

// An output is input[first] + weight * (input[second] - input[first]).
struct tap {
    ptrdiff_t first, second;
    float weight;
};

INLINE struct tap tap_of(const struct axis *a, ptrdiff_t output) {
    double position = (output - a->start + 0.5) * ((double)a->size / a->scaled) - 0.5;
    ptrdiff_t first = position > 0 ? min((ptrdiff_t)position, a->size - 1) : 0;
    float weight = position > 0 && first < a->size - 1 ? (float)(position - first) : 0;
    return (struct tap){first, first + (weight > 0), weight};
}

// The outputs that show the frame. The rest are bars.
INLINE ptrdiff_t first_shown(const struct axis *a) { return max(0, a->start); }
INLINE ptrdiff_t end_shown(const struct axis *a, ptrdiff_t size) { return min(size, a->start + a->scaled); }

INLINE int64_t row_offset(const struct plane *plane, ptrdiff_t row) {
    return plane->offset + (int64_t)(row >> 1) * plane->pair_stride + (row & 1) * plane->odd_row_offset;
}

// From a row's first pixel to its last.
INLINE int64_t row_reach(const struct camera_plan *p, const struct plane *plane) {
    return (int64_t)((p->across.size - 1) >> plane->column_shift) * plane->pixel_stride;
}

struct extent {
    int64_t lowest, highest;
};

// Of all the frames' bytes. A plane's extremes lie in its first two rows or its last two.
NOINLINE struct extent extent_of(const struct camera_plan *p) {
    struct extent e = {INT64_MAX, INT64_MIN};
    int64_t samples = (int64_t)(p->output.samples - 1) * p->sample_stride;
    for (const struct plane *plane = p->planes; plane < p->planes + p->output.channels; plane++) {
        ptrdiff_t last = (p->down.size - 1) >> plane->row_shift;
        int64_t columns = row_reach(p, plane);
        for (ptrdiff_t row = 0; row <= last; row = row == 1 ? max(2, last - 1) : row + 1) {
            int64_t lowest = row_offset(plane, row), highest = lowest;
            *(samples < 0 ? &lowest : &highest) += samples;
            *(columns < 0 ? &lowest : &highest) += columns;
            e.lowest = lowest < e.lowest ? lowest : e.lowest;
            e.highest = highest > e.highest ? highest : e.highest;
        }
    }
    return e;
}

// Whether each pixel's colours are three bytes in a row.
static bool is_packed(const struct camera_plan *p) {
    struct plane next = p->planes[0];
    for (int c = 1; c < COLOURS; c++) {
        next.offset++;
        if (p->output.channels != COLOURS || memcmp(&next, &p->planes[c], sizeof next) != 0)
            return false;
    }
    return true;
}
