#include "stencil.h"

// The constants that a loop is specialised for. `taps` is 0 for any number, at any stride.
struct shape {
    bool maximum;
    int taps, stride;
};

enum { MAX_LINE_INPUTS = (STENCIL_OUTPUTS - 1) * 2 + 5 }; // five taps at stride 2

INLINE vec combine(vec sum, vec x, const float *weight, bool maximum) {
    return maximum ? vec_max(sum, x) : vec_madd(sum, x, vec_load(weight));
}

INLINE void add_line(vec sum[], const struct stencil *s, const float *input, const float *weights,
                     struct shape shape, int outputs) {
    if (shape.taps == 0) {
        for (ptrdiff_t t = 0; t < s->taps; t++, input += s->tap_stride, weights += s->weight_tap_stride) {
            UNROLL
            for (int i = 0; i < outputs; i++)
                sum[i] = combine(sum[i], vec_load(input + i * s->input_stride), weights, shape.maximum);
        }
        return;
    }
    vec line[MAX_LINE_INPUTS];
    UNROLL
    for (int i = 0; i < (outputs - 1) * shape.stride + shape.taps; i++)
        line[i] = vec_load(input + i * s->tap_stride);
    UNROLL
    for (int t = 0; t < shape.taps; t++) {
        UNROLL
        for (int i = 0; i < outputs; i++)
            sum[i] = combine(sum[i], line[i * shape.stride + t], weights + t * s->weight_tap_stride,
                             shape.maximum);
    }
}

INLINE void finish(vec sum[], const struct stencil *s, ptrdiff_t at, ptrdiff_t lanes, bool maximum,
                   int outputs) {
    if (s->addend) {
        UNROLL
        for (int i = 0; i < outputs; i++) {
            vec addend = vec_load_upto(s->addend + at + i * s->output_stride, lanes);
            sum[i] = maximum ? vec_max(sum[i], addend) : vec_add(sum[i], addend);
        }
    }
    UNROLL
    for (int i = 0; i < outputs; i++)
        vec_store_upto(s->output + at + i * s->output_stride, maximum ? sum[i] : clamped(sum[i], &s->clamp),
                       lanes);
}

INLINE void across_lanes(const struct stencil *s, ptrdiff_t first, struct shape shape, int outputs) {
    const float *input = s->input + first * s->input_stride, *weights = s->weights, *bias = s->bias;
    for (ptrdiff_t lane = 0; lane < s->width;
         lane += LANES, weights += s->next_weights, bias += s->next_bias) {
        vec sum[STENCIL_OUTPUTS];
        UNROLL
        for (int i = 0; i < outputs; i++)
            sum[i] = vec_load(bias);
        ptrdiff_t l = 0;
        do
            add_line(sum, s, input + lane + s->lines[l], weights + l * s->weight_line_stride, shape, outputs);
        while (++l < s->line_count);
        ptrdiff_t at = first * s->output_stride + lane;
        if (s->width - lane >= LANES)
            finish(sum, s, at, LANES, shape.maximum, outputs);
        else
            finish(sum, s, at, s->width - lane, shape.maximum, outputs);
    }
}

INLINE void run(const struct stencil *shared, struct shape shape) {
    const struct stencil s = *shared; // a copy, which the stores can't alias
    ptrdiff_t first = 0;
    for (; first + STENCIL_OUTPUTS <= s.outputs; first += STENCIL_OUTPUTS)
        across_lanes(&s, first, shape, STENCIL_OUTPUTS);
    switch (s.outputs - first) {
    case 1: across_lanes(&s, first, shape, 1); break;
    case 2: across_lanes(&s, first, shape, 2); break;
    case 3: across_lanes(&s, first, shape, 3); break;
    }
}

INLINE bool run_if(const struct stencil *s, struct shape shape) {
    if (s->maximum != shape.maximum || s->taps != shape.taps ||
        s->input_stride != shape.stride * s->tap_stride)
        return false;
    run(s, shape);
    return true;
}

void stencil(const struct stencil *s) {
    if (run_if(s, (struct shape){false, 3, 1}) || run_if(s, (struct shape){false, 3, 2}) ||
        run_if(s, (struct shape){false, 5, 1}) || run_if(s, (struct shape){false, 5, 2}) ||
        run_if(s, (struct shape){true, 3, 2}))
        return;
    if (s->maximum)
        run(s, (struct shape){.maximum = true});
    else
        run(s, (struct shape){.maximum = false});
}
