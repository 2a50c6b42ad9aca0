// Checks a convolution's or a pool's plan, and hands it to its method's driver.
#include "blocks.h"
#include "kernels/convert.h"
#include "kernels/winograd.h"

static const char *check_axis(const struct axis *a, int64_t size, int64_t outputs) {
    REQUIRE(a->kernel >= 1 && a->dilation >= 1 && (int64_t)(a->kernel - 1) * a->dilation <= MAX_REACH);
    REQUIRE(1 <= a->stride && a->stride <= MAX_REACH && 1 <= a->taps && a->taps <= a->kernel);
    REQUIRE(is_block(a->block) && a->block <= outputs);
    REQUIRE(fabs((double)a->before) + (double)size + (double)outputs * a->stride <=
            (double)PTRDIFF_MAX - 9.0 * MAX_REACH);
    REQUIRE(a->taps == 1 || (int64_t)(a->block - 1) * a->stride + (a->taps - 1) * a->dilation < MAX_BLOCK);
    return NULL;
}

// Sets how many filters the packed weights hold, counting those that fill up panels and vectors.
static const char *check_method(const struct conv_plan *p, int64_t *filters) {
    ptrdiff_t inputs = p->input.channels / p->groups, outputs = p->output.channels / p->groups;
    int64_t taps = (int64_t)p->y.kernel * p->x.kernel;
    REQUIRE(p->y.taps <= MAX_PASS_SPAN && p->x.taps <= (p->method == DIRECT ? MAX_BLOCK : MAX_PASS_SPAN));
    if (p->method == DIRECT) {
        REQUIRE(p->block_channels % (p->block_channels >= outputs ? outputs : PANEL) == 0);
        REQUIRE(p->y.taps == 1 || p->x.taps == p->x.kernel);
        REQUIRE(p->pass_channels >= inputs || p->pass_channels % DEPTH_UNIT == 0);
        REQUIRE(p->panel_width == min(PANEL, round_up(outputs, LANES)));
        REQUIRE(p->filter_size == taps * round_up(inputs, DEPTH_UNIT));
        *filters = (int64_t)p->groups * round_up(outputs, p->panel_width);
    } else if (p->method == WINOGRAD) {
        REQUIRE(winograd_variant(p->tile, p->y.kernel) && p->y.kernel == p->x.kernel && p->groups == 1);
        REQUIRE(is_block(p->block_tiles) && p->block_tiles <= (1 << 24) / inputs && p->sharers >= 0);
        REQUIRE(p->panel_width == POINT_PANEL && p->block_channels % POINT_PANEL == 0);
        REQUIRE(SIZE == sizeof(float) || p->expand_weights);
        REQUIRE(FLOATING || !(p->stays_local || p->weight_zeros));
        int64_t side = p->expand_weights ? 0 : p->tile + p->y.kernel - 1;
        REQUIRE(p->filter_size == (side * side + taps) * inputs);
        *filters = round_up(outputs, POINT_PANEL);
    } else {
        REQUIRE(p->method == DEPTHWISE || p->method == MAX_POOL || p->method == AVERAGE_POOL);
        REQUIRE(inputs == 1 && outputs == 1);
        REQUIRE(FLOATING || !(p->method == AVERAGE_POOL || p->planar || takes_passes(p)));
        REQUIRE(p->planar ? p->x.taps == 1 || p->x.stride <= 2 : p->block_channels % ELEMENTS == 0);
        int64_t per_tap = p->planar ? ELEMENTS : p->weight_zeros ? 2 : 1; // as kernels/int8/stencil.c has it
        REQUIRE(p->filter_size == (p->method == DEPTHWISE ? taps * per_tap : 0));
        *filters = round_up(p->groups, p->planar ? 1 : ELEMENTS);
    }
    return NULL;
}

static const char *check_dynamic(const struct job *job, int64_t needs[]) {
    const struct conv_plan *p = job->plan;
    REQUIRE(p->method == DIRECT && p->output.channel_stride == 1 && p->residual.channel_stride == 1);
    REQUIRE(job->epilogue.curve != LOOKUP);
    needs[OUTPUT] = images_bytes(&p->output) * sizeof(float);
    needs[RESIDUAL] = images_bytes(&p->residual) * sizeof(float);
    needs[GRID] = sizeof(struct grid);
    needs[SLOPES] = (int64_t)p->output.channels * sizeof(float), needs[LATE_TERMS] = 2 * needs[SLOPES];
    return NULL;
}

const char *conv_check(const struct job *job, int64_t needs[]) {
    const struct conv_plan *p = job->plan;
    const struct images *in = &p->input, *out = &p->output, *residual = &p->residual;
    REQUIRE(images_are_valid(in) && images_are_valid(out) && images_are_valid(residual));
    REQUIRE(in->samples == out->samples &&
            memcmp(out, residual, offsetof(struct images, sample_stride)) == 0);
    REQUIRE(!job->epilogue.residual_is_late || residual->channel_stride == 1);
    REQUIRE(is_block(p->block_channels) && is_block(p->pass_channels));
    REQUIRE(p->border == BORDER_CONSTANT || (in->height > 0 && in->width > 0));
    REQUIRE(p->groups > 0 && in->channels % p->groups == 0 && out->channels % p->groups == 0);
    REQUIRE(p->weight_zeros == 0 || (!FLOATING && p->weight_zeros == out->channels + ELEMENTS));
    REQUIRE((p->float32_input | p->float32_output) == 0 || (is_dynamic(p) && !p->float32_input) ||
            (CONVERTS && (p->float32_input | p->float32_output) == 1));
    REQUIRE(FLOATING || p->method == MAX_POOL || job->epilogue.rescales);
    int64_t filters = 0;
    const char *fault;
    if ((fault = check_axis(&p->y, in->height, out->height)) ||
        (fault = check_axis(&p->x, in->width, out->width)) || (fault = check_method(p, &filters)))
        return fault;
    needs[INPUT] = images_bytes(in) * (1 + p->float32_input);
    needs[OUTPUT] = images_bytes(out) * (1 + p->float32_output);
    needs[RESIDUAL] = FLOATING ? images_bytes(residual) : 0;
    needs[WEIGHTS] = filters * p->filter_size * SIZE;
    int bias_rows = is_dynamic(p) ? DYNAMIC_ROWS : p->weight_zeros ? 2 : 1;
    needs[BIAS] = p->filter_size ? bias_rows * ((int64_t)out->channels + ELEMENTS) * sizeof(lane) : 0;
    need_parameters(needs, out->channels);
    return is_dynamic(p) ? check_dynamic(job, needs) : NULL;
}

struct work conv_work(const struct job *job) {
    switch (((const struct conv_plan *)job->plan)->method) {
    case DIRECT: return direct_work(job);
    case WINOGRAD: return winograd_work(job);
    default: return stencil_work(job);
    }
}

#define check conv_check
#define describe conv_work
DRIVER(conv, "", &images_struct, &axis_struct);
