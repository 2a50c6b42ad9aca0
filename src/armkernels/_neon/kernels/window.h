// Kernels see images only through windows: boxes of pixels whose channels are contiguous. A window
// is a view of the array where it can be. Otherwise it is a small copy in scratch, and that one
// copy takes care of NCHW, padding and ragged edges.
#pragma once

#include "epilogue.h"
#include "images.h"

#define window_read PER_BACKEND(window_read)
#define target_open PER_BACKEND(target_open)
#define target_close PER_BACKEND(target_close)

// Positions start, start + step, ... along one axis. They may lie outside the image.
struct span {
    ptrdiff_t start, count, step;
};

struct box {
    ptrdiff_t sample, channel, channels;
    struct span y, x;
};

struct source {
    const element *data;
    const struct images *images;
    enum border border;
    element constant;
    bool is_float32; // though the elements are float16
};

// A window of one channel has contiguous pixels instead.
struct window {
    const element *data;
    ptrdiff_t row_stride, pixel_stride;
};

// Where a kernel puts a box of results, and finds what to add to them.
struct target {
    element *data;
    ptrdiff_t row_stride, pixel_stride;
    struct window addend; // its data is NULL if there is none
    bool copied;
};

// Where a job's results go.
struct sink {
    const struct job *job;
    const struct images *output, *residual;
    bool is_float32; // the output is, though the elements are float16
};

// Between the pixels of a copy. A multiple of four cache lines would crowd the cache's sets.
INLINE ptrdiff_t copied_stride(ptrdiff_t channels) {
    channels = round_up(channels, DEPTH_UNIT);
    return channels % (4 * LINE) ? channels : channels + LINE;
}

// The scratch for a window or target of one channel: whole cache lines, with room for junk lanes.
INLINE int64_t plane_size(int64_t rows, int64_t columns) { return (rows * columns / LINE + 3) * LINE; }

// The same for up to `channels` channels, counting those that `whole_vectors` adds.
INLINE int64_t window_size(int64_t rows, int64_t columns, ptrdiff_t channels) {
    return plane_size(rows, columns * (round_up(channels, DEPTH_UNIT) + (channels >= 4 * LINE ? LINE : 0)));
}

// Of `count` windows along an axis, `extent` long and `step` apart, how many from the first on
// are alike: all inside the image, or all over its edge. Cutting there keeps the copies small.
INLINE ptrdiff_t alike_windows(ptrdiff_t start, ptrdiff_t step, ptrdiff_t extent, ptrdiff_t count,
                               ptrdiff_t size) {
    if (start < 0)
        return min(count, ceil_div(-start, step));
    return start + extent > size ? count : min(count, (size - start - extent) / step + 1);
}

// A whole vector may be read from any channel of the window, and two from any pixel of a single
// channel. The lanes beyond the box are junk.
struct window window_read(const struct source *source, const struct box *box, element *scratch);

// The box's steps are 1. With `whole_vectors`, the kernel may write junk up to the next multiple
// of LANES channels. What it writes outside the image is dropped.
struct target target_open(const struct sink *sink, const struct box *box, bool whole_vectors,
                          element *scratch);

// Finishes the epilogue, and moves a copied target's results to the array. A late residual's channels
// must be contiguous.
void target_close(const struct sink *sink, const struct box *box, const struct target *target);
