// What Python asks of the drivers. A job is a plan, which holds only numbers and comes from
// Python as a dict, and the arrays that it applies to.
#pragma once

#include "common.h"

// Where a batch of images lies in an array.
struct layout {
    ptrdiff_t samples, channels, height, width;
    ptrdiff_t offset, sample_stride, channel_stride, row_stride, pixel_stride;
};

enum padding { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT };

enum curve { NO_CURVE, SIGMOID, TANH, LOG, SILU, HARDSWISH, HARDSIGMOID, PRELU };

struct clamp {
    bool applies;
    float low, high;
};

// Kernels clamp in registers. A curve is a second pass over results that are still in the cache.
struct activation {
    struct clamp clamp;
    enum curve curve;
    const float *slopes; // PRELU's, per channel
};

// Receives activation(result + bias + residual).
struct output {
    float *data;
    const float *bias;     // per channel; convolutions read it in whole vectors
    const float *residual; // NULL, or laid out as `data`, which it may be
    struct activation activation;
};

// Convolution and pooling

enum method { DIRECT, WINOGRAD, DEPTHWISE, MAX_POOL, AVERAGE_POOL };

// How the kernel slides along one axis, and how that axis is cut up.
struct axis {
    ptrdiff_t kernel, stride, dilation;
    ptrdiff_t before;                   // padding; negative where the first output starts inside the image
    ptrdiff_t block;                    // outputs in a work item
    ptrdiff_t taps;                     // of the kernel, in one pass over a block
    ptrdiff_t counted_from, counted_to; // the positions that an average divides by
};

struct conv_plan {
    enum method method;
    struct layout input, output;
    struct axis y, x;
    enum padding padding;
    ptrdiff_t groups;
    ptrdiff_t block_channels; // output channels in a work item
    ptrdiff_t pass_channels;  // input channels in one pass over a block
    bool planar;              // depthwise and pooling: the lanes hold pixels, not channels
    ptrdiff_t tile;           // Winograd: the side of an output tile
    ptrdiff_t block_tiles;    // Winograd: tiles that are transformed and multiplied together
    bool share_blocks;        // Winograd: the threads fill one block, then split its output channels
    bool expand_weights;      // Winograd: the weights come plain, and are transformed in the cache
    int threads;
};

struct conv {
    struct conv_plan plan;
    const float *input, *weights;
    struct output output;
};

// Winograd's stand-alone stages

enum stage_kind { INPUT_STAGE, FILTER_STAGE, OUTPUT_STAGE };

// A stage moves between images and their tiles' points. To FILTER_STAGE, each sample is one tile.
struct stage_plan {
    enum stage_kind kind;
    ptrdiff_t tile, kernel, top, left;
    struct layout images;
    struct layout points; // a row is a point and a pixel is a tile; channels are contiguous
    ptrdiff_t tiles_across;
    int threads;
};

struct stage {
    struct stage_plan plan;
    const float *input;
    const float *scales; // of each point, on its way to or from `points`
    struct output output;
};

// Matrix products and transposes

enum { MAX_RANK = 64 };

// Nested loops, outermost first, over the matrices of two strided arrays.
struct batch {
    int rank;
    ptrdiff_t sizes[MAX_RANK], strides[MAX_RANK][2];
};

// output[rows, columns] = a[rows, depth] @ b[depth, columns], with the bias and slopes by row.
// B's columns are the pixels of an image, so that a strided 1x1 convolution is a product too.
struct matmul_plan {
    ptrdiff_t rows, a_stride;
    struct layout b; // its channels are the depth
    ptrdiff_t block_rows, block_columns, pass_depth;
    bool pack; // copy B into panels first
    int threads;
};

struct matmul {
    struct matmul_plan plan;
    struct batch batch; // of a and b
    const float *a, *b;
    struct output output;
};

// output[column, row] = input[row, column]. Sizes and strides are in bytes.
struct transpose_plan {
    ptrdiff_t rows, columns, element_size, input_stride, output_stride;
    int threads;
};

struct transpose {
    struct transpose_plan plan;
    struct batch batch; // of input and output
    const uint8_t *input;
    uint8_t *output;
};

// One pass over memory

struct pad_plan {
    ptrdiff_t planes, height, width, pixel_bytes, top, bottom, left, right;
    enum padding padding;
    int threads;
};

struct pad {
    struct pad_plan plan;
    const uint8_t *input, *fill; // `fill` is the constant, repeated
    ptrdiff_t fill_bytes;
    uint8_t *output;
};

// Element i of sample s takes the scale, bias and slope at s * period + i / plane % period.
struct scale_add_plan {
    ptrdiff_t samples, sample_size, period, plane;
    int threads;
};

struct scale_add {
    struct scale_add_plan plan;
    const float *input, *scale; // both NULL to write the bias alone
    struct output output;
};

struct frame_plan {
    struct layout frame, output; // of 1 or 3 channels; the frame's strides may be negative
    float scale[3], bias[3];
    int threads;
};

struct frame {
    struct frame_plan plan;
    const uint8_t *input;
    float *output;
};

// For resizing and global averages. Both arrays are [plane][row][column][channel].
struct resample_plan {
    ptrdiff_t planes, channels, height, width, new_height, new_width;
    bool bilinear, align_corners;
    int threads;
};

struct resample {
    struct resample_plan plan;
    const float *input;
    float *output;
};
