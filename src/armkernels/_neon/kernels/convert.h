// Between float32 and float16, at a network's two ends. For other element types these are never reached.
#pragma once

#include "simd/vector.h"

enum { CONVERTS = FLOATING && SIZE < sizeof(float) };

INLINE void narrow_elements(element *to, const float *from, ptrdiff_t count) {
    ptrdiff_t i = 0;
#ifdef ELEMENT_float16
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i,
                  vec_narrow((wide[]){wide_load_floats(from + i), wide_load_floats(from + i + WIDE_LANES)}));
#endif
    for (; i < count; i++)
        to[i] = (element)from[i];
}

INLINE void widen_elements(float *to, const element *from, ptrdiff_t count) {
    ptrdiff_t i = 0;
#ifdef ELEMENT_float16
    for (; i + WIDE_LANES <= count; i += WIDE_LANES)
        wide_store(to + i, wide_load(from + i, WIDE_LANES));
#endif
    for (; i < count; i++)
        to[i] = from[i];
}
