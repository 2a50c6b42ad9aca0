// The stencil for int8: one pass, with a quad of channels in the lanes. A maximum needs no rescaling.
// A weight of nine bits comes as two that add up to it, so its tap is taken twice. Their products fit 16
// bits.
#include "kernels/stencil.h"

enum { OUTPUTS = REGISTERS / 8, VECTORS = ELEMENTS / LANES }; // their sums take half of the registers

// Where the taps lie, in the weights' order.
struct taps {
    ptrdiff_t count, paired, offsets[2 * MAX_PASS_SPAN * MAX_PASS_SPAN];
};

INLINE void weigh(const struct stencil *s, const struct taps *taps, ptrdiff_t first, ptrdiff_t channel,
                  int outputs) {
    vec sums[OUTPUTS][VECTORS];
    const element *inputs[OUTPUTS], *weights = s->weights + channel / ELEMENTS * s->next_weights;
    UNROLL
    for (int i = 0; i < outputs; i++) {
        inputs[i] = i ? step(inputs[i - 1], s->input_stride) : s->input + first * s->input_stride + channel;
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] = vec_load(s->bias + channel + v * LANES);
    }
    const ptrdiff_t *offset = taps->offsets;
    for (; offset != taps->offsets + taps->paired; offset += 2, weights += 2 * ELEMENTS) {
        const quad both[2] = {quad_load(weights), quad_load(weights + ELEMENTS)};
        quad x[OUTPUTS][2];
        UNROLL
        for (int i = 0; i < outputs; i++)
            x[i][0] = quad_load(inputs[i] + offset[0]), x[i][1] = quad_load(inputs[i] + offset[1]);
        UNROLL
        for (int i = 0; i < outputs; i++)
            vecs_madd_two(sums[i], x[i], both);
    }
    for (; offset != taps->offsets + taps->count; offset++, weights += ELEMENTS) {
        UNROLL
        for (int i = 0; i < outputs; i++)
            vecs_madd_bytes(sums[i], quad_load(inputs[i] + *offset), quad_load(weights));
    }

    UNROLL
    for (int v = 0; v < VECTORS; v += 2) {
        ptrdiff_t at = channel + v * LANES;
        if (at >= s->width)
            break;
        reals scaled[OUTPUTS][2];
        UNROLL
        for (int i = 0; i < 2 * outputs; i++)
            scaled[i / 2][i % 2] = reals_mul(vec_to_reals(sums[i / 2][v + i % 2]),
                                             reals_load(s->rescale.scales + at + i % 2 * LANES));
        octet y[OUTPUTS];
        UNROLL
        for (int i = 0; i < outputs; i++)
            y[i] = octet_clamp(octet_round(scaled[i][0], scaled[i][1], s->rescale.zero), s->rescale.low,
                               s->rescale.high);
        element *p = s->output + first * s->output_stride + at;
        if (s->width - at >= 2 * LANES) {
            UNROLL
            for (int i = 0; i < outputs; i++)
                octet_store(p + i * s->output_stride, y[i], 2 * LANES);
        } else {
            UNROLL
            for (int i = 0; i < outputs; i++)
                octet_store(p + i * s->output_stride, y[i], s->width - at);
        }
    }
}

static void weigh_all(const struct stencil s) {
    struct taps taps;
    bool twice = s.next_weights == 2 * s.lines * s.taps * ELEMENTS;
    taps.count = 0;
    for (ptrdiff_t l = 0; l < s.lines; l++)
        for (ptrdiff_t t = 0; t < s.taps; t++)
            for (int i = 0; i <= twice; i++)
                taps.offsets[taps.count++] = l * s.line_stride + t * s.tap_stride;
    taps.paired = s.rescale.has_lowest && !twice ? 0 : taps.count & -2;
    ptrdiff_t first = 0;
    for (; first + OUTPUTS <= s.outputs; first += OUTPUTS)
        for (ptrdiff_t channel = 0; channel < s.width; channel += ELEMENTS)
            weigh(&s, &taps, first, channel, OUTPUTS);
    // One last full step, which overlaps the one before, costs less than three single outputs.
    for (ptrdiff_t channel = 0; channel < s.width && first < s.outputs; channel += ELEMENTS)
        if (first > 0 && s.outputs - first > OUTPUTS / 2)
            weigh(&s, &taps, s.outputs - OUTPUTS, channel, OUTPUTS);
        else
            for (ptrdiff_t i = first; i < s.outputs; i++)
                weigh(&s, &taps, i, channel, 1);
}

static void maximum(const struct stencil s) {
    for (ptrdiff_t i = 0; i < s.outputs; i++)
        for (ptrdiff_t channel = 0; channel < s.width; channel += ELEMENTS) {
            const element *line = s.input + i * s.input_stride + channel;
            quad highest = quad_load(line);
            for (ptrdiff_t l = 0; l < s.lines; l++, line += s.line_stride)
                for (ptrdiff_t t = 0; t < s.taps; t++)
                    highest = quad_max(highest, quad_load(line + t * s.tap_stride));
            element *p = s.output + i * s.output_stride + channel;
            if (s.width - channel >= ELEMENTS)
                quad_store(p, highest);
            else
                quad_store_part(p, highest, s.width - channel, SIZE);
        }
}

void stencil(const struct stencil *s) {
    assert(s->outputs >= 1 && s->width >= 1 && s->lines >= 1 && s->taps >= 1 && !s->addend && !s->evens);
    assert(s->maximum || (s->weight_tap_stride == ELEMENTS && s->weight_line_stride == s->taps * ELEMENTS));
    assert(s->lines <= MAX_PASS_SPAN && s->taps <= MAX_PASS_SPAN);
    if (s->maximum)
        maximum(*s);
    else
        weigh_all(*s);
}
