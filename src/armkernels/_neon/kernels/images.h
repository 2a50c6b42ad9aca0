// Where a batch of images lies in an array.
#pragma once

#include "runtime/job.h"
#include "simd/element.h"

PLAN_STRUCT(images, {
    ptrdiff_t samples, channels, height, width;
    ptrdiff_t sample_stride, channel_stride, row_stride, pixel_stride;
    ptrdiff_t readable; // elements from the first on that an input's array holds: vectors may read that far
});

INLINE ptrdiff_t images_offset(const struct images *l, ptrdiff_t sample, ptrdiff_t channel, ptrdiff_t y,
                               ptrdiff_t x) {
    return sample * l->sample_stride + channel * l->channel_stride + y * l->row_stride + x * l->pixel_stride;
}

INLINE bool images_are_valid(const struct images *l) {
    return l->samples > 0 && l->channels > 0 &&
           (l->height | l->width | l->sample_stride | l->channel_stride | l->row_stride | l->pixel_stride) >=
               0;
}

// The bytes that their array must hold.
INLINE int64_t images_bytes(const struct images *l) {
    if (l->height == 0 || l->width == 0)
        return 0;
    int64_t last = (int64_t)(l->samples - 1) * l->sample_stride +
                   (int64_t)(l->channels - 1) * l->channel_stride + (int64_t)(l->height - 1) * l->row_stride +
                   (int64_t)(l->width - 1) * l->pixel_stride;
    return (last < l->readable ? l->readable : last + 1) * SIZE;
}
