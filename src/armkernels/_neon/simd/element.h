// The element types. The build compiles the kernels and drivers once for each, and names it in a macro.
//   element      what images and weights hold
//   lane         what a `vec` holds, and so biases and short sums
//   total        what long sums are carried in, from one pass to the next
//   DEPTH_UNIT   the elements that one lane of a product takes at a time
// What sums become is the job's choice: int8's may be elements, float32 or int32 (kernels/sums.h).
#pragma once

#include <math.h>

#include "common.h"

#if defined(ELEMENT_float32)

#define ELEMENT_NAME "float32"
#define FLOATING 1
typedef float element, lane, total;
typedef uint32_t lane_bits;
enum { DEPTH_UNIT = 1, MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
// ln 2 in two parts; the first is short enough to multiply exactly by any exponent.
#define LN2_HIGH 0x1.62e4p-1f
#define LN2_LOW 0x1.7f7d1cp-20f
#define LOWEST (-INFINITY)

#elif defined(ELEMENT_float16)

#define ELEMENT_NAME "float16"
#define FLOATING 1
typedef __fp16 element, lane;
typedef float total;
typedef uint16_t lane_bits;
enum { DEPTH_UNIT = 1, MANTISSA_BITS = 10, EXPONENT_BIAS = 15 };
#define LN2_HIGH 0x1.6p-1f
#define LN2_LOW 0x1.72p-8f
#define LOWEST (-INFINITY)

#else

#define ELEMENT_NAME "int8"
#define FLOATING 0
typedef int8_t element;
typedef int32_t lane, total;
typedef uint32_t lane_bits;
enum { DEPTH_UNIT = 4 };
#define LOWEST INT8_MIN

#endif

enum { SIZE = sizeof(element), LINE = LINE_BYTES / SIZE };

// Rows that lie an odd number of cache lines apart never crowd into the same cache sets.
INLINE ptrdiff_t odd_lines(ptrdiff_t elements) { return (ceil_div(elements, LINE) | 1) * LINE; }
