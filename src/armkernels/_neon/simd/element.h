// The element types. The build compiles the kernels and drivers once for each, and names it in a macro.
//   element   what images and weights hold
//   lane      what a `vec` holds, and so biases and short sums
//   total     what long sums are carried in, from one pass to the next
#pragma once

#include <math.h>

#include "common.h"

#define ELEMENT_NAME "float32"
typedef float element, lane, total;
typedef uint32_t lane_bits;
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
// ln 2 in two parts; the first is short enough to multiply exactly by any exponent.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f
#define LOWEST (-INFINITY)
enum { DEPTH_UNIT = 1 }; // elements that one lane of a product takes at a time

enum { SIZE = sizeof(element), LINE = LINE_BYTES / SIZE };

// Rows that lie an odd number of cache lines apart never crowd into the same cache sets.
INLINE ptrdiff_t odd_lines(ptrdiff_t elements) { return (ceil_div(elements, LINE) | 1) * LINE; }
