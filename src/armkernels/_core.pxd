# The C core's declarations. _neon/jobs.h and _neon/runtime/ explain them.
from libc.stdint cimport int64_t, uint8_t

cdef extern from "runtime/backend.h" nogil:
    enum: MAX_RANK
    enum padding: PAD_CONSTANT, PAD_EDGE, PAD_REFLECT
    enum curve: NO_CURVE, SIGMOID, TANH, LOG, SILU, HARDSWISH, HARDSIGMOID, PRELU
    enum method: DIRECT, WINOGRAD, DEPTHWISE, MAX_POOL, AVERAGE_POOL
    enum stage_kind: INPUT_STAGE, FILTER_STAGE, OUTPUT_STAGE

    struct layout:
        ptrdiff_t samples, channels, height, width
        ptrdiff_t offset, sample_stride, channel_stride, row_stride, pixel_stride

    struct clamp:
        bint applies
        float low, high

    struct activation:
        clamp clamp
        curve curve
        const float *slopes

    struct output:
        float *data
        const float *bias
        const float *residual
        activation activation

    struct axis:
        ptrdiff_t kernel, stride, dilation, before, block, taps, counted_from, counted_to

    struct conv_plan:
        method method
        layout input, output
        axis y, x
        padding padding
        ptrdiff_t groups, block_channels, pass_channels, tile, block_tiles
        bint planar, share_blocks, expand_weights
        int threads

    struct conv_job "conv":
        conv_plan plan
        const float *input
        const float *weights
        output output

    struct stage_plan:
        stage_kind kind
        ptrdiff_t tile, kernel, top, left, tiles_across
        layout images, points
        int threads

    struct stage_job "stage":
        stage_plan plan
        const float *input
        const float *scales
        output output

    struct batch:
        int rank
        ptrdiff_t sizes[MAX_RANK]
        ptrdiff_t strides[MAX_RANK][2]

    struct matmul_plan:
        ptrdiff_t rows, a_stride, block_rows, block_columns, pass_depth
        layout b
        bint pack
        int threads

    struct matmul_job "matmul":
        matmul_plan plan
        batch batch
        const float *a
        const float *b
        output output

    struct transpose_plan:
        ptrdiff_t rows, columns, element_size, input_stride, output_stride
        int threads

    struct transpose_job "transpose":
        transpose_plan plan
        batch batch
        const uint8_t *input
        uint8_t *output

    struct pad_plan:
        ptrdiff_t planes, height, width, pixel_bytes, top, bottom, left, right
        padding padding
        int threads

    struct pad_job "pad":
        pad_plan plan
        const uint8_t *input
        const uint8_t *fill
        ptrdiff_t fill_bytes
        uint8_t *output

    struct scale_add_plan:
        ptrdiff_t samples, sample_size, period, plane
        int threads

    struct scale_add_job "scale_add":
        scale_add_plan plan
        const float *input
        const float *scale
        output output

    struct frame_plan:
        layout frame, output
        float scale[3]
        float bias[3]
        int threads

    struct frame_job "frame":
        frame_plan plan
        const uint8_t *input
        float *output

    struct resample_plan:
        ptrdiff_t planes, channels, height, width, new_height, new_width
        bint bilinear, align_corners
        int threads

    struct resample_job "resample":
        resample_plan plan
        const float *input
        float *output

    struct work:
        pass

    struct backend:
        const char *name
        int lanes, panel, tile_rows
        bint (*has_variant)(ptrdiff_t tile, ptrdiff_t kernel)
        int64_t (*weight_floats)(const conv_plan *)
        work (*conv)(const conv_job *)
        work (*winograd_weights)(const conv_job *)
        work (*stage)(const stage_job *)
        work (*matmul)(const matmul_job *)
        work (*transpose)(const transpose_job *)
        work (*pad)(const pad_job *)
        work (*scale_add)(const scale_add_job *)
        work (*frame)(const frame_job *)
        work (*resize)(const resample_job *)
        work (*global_average)(const resample_job *)

    const backend *backend_at(int index)
    int64_t work_scratch_bytes(const work *)
    bint work_run(const work *)
    bint work_init()
    bint work_has_openmp()
    int work_openmp_threads()
    int work_usable_cpus()
