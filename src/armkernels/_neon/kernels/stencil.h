// A weighted sum or a maximum over a window, lane by lane: depthwise convolution and pooling.
#pragma once

#include "epilogue.h"

#define stencil PER_BACKEND(stencil)

enum { STENCIL_OUTPUTS = 4 }; // the kernel is fastest on multiples of this

// Output i combines, for each line l and tap t, the `width` elements at
//     input + l * line_stride + t * tap_stride + i * input_stride.
// With channels in the lanes, lines are the kernel's rows and outputs run along a row. With pixels
// in the lanes, lines are its columns and outputs run down the image.
// Inputs, weights and the bias are read in whole vectors.
struct stencil {
    bool maximum;
    bool evens; // the lanes take every other element of the input: pixels at stride 2
    ptrdiff_t outputs, width;
    const element *input;
    ptrdiff_t lines, line_stride, taps, tap_stride, input_stride;
    const element *weights; // a vector for each line and tap
    ptrdiff_t weight_line_stride, weight_tap_stride;
    const lane *bias;                  // what a sum or a maximum starts from
    ptrdiff_t next_weights, next_bias; // from one vector of lanes to the next; 0 if all are alike
    const element *addend;             // NULL, or one more term, which may be the output
    element *output;
    ptrdiff_t addend_stride, output_stride;
    struct clamp clamp;
    struct rescale rescale;
};

void stencil(const struct stencil *s);
