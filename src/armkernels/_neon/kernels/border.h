// Which pixel a position outside an image stands for.
#pragma once

#include "runtime/job.h"

// The index in [0, size) that `position` reads, or -1 for the constant. Reflections repeat, so a
// border may be wider than its image.
INLINE ptrdiff_t border_source(ptrdiff_t position, ptrdiff_t size, enum border border) {
    if (position >= 0 && position < size)
        return position;
    if (border == BORDER_CONSTANT)
        return -1;
    if (border == BORDER_EDGE || size == 1)
        return position < 0 ? 0 : size - 1;
    ptrdiff_t last = size - 1;
    ptrdiff_t distance = position < 0 ? -position : position - last;
    if (distance > last) {
        distance %= 2 * last;
        distance = min(distance, 2 * last - distance);
    }
    return position < 0 ? distance : last - distance;
}
