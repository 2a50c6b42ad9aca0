// The stencil for int8: one pass, with a quad of channels in the lanes. A maximum needs no rescaling.
#include "kernels/stencil.h"

enum { OUTPUTS = REGISTERS / 8, VECTORS = ELEMENTS / LANES }; // their sums take half of the registers

INLINE void weigh(const struct stencil *s, ptrdiff_t first, ptrdiff_t channel, int taps, int outputs) {
    vec sums[OUTPUTS][VECTORS];
    UNROLL
    for (int i = 0; i < outputs; i++) {
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[i][v] = vec_load(s->bias + channel + v * LANES);
    }
    const element *line = s->input + first * s->input_stride + channel;
    const element *weights = s->weights + channel / ELEMENTS * s->next_weights;
    ptrdiff_t lines = s->lines;
    const int unrolled = taps ? taps : 1;
    do {
        ptrdiff_t t = 0;
        do {
            UNROLL
            for (int u = 0; u < unrolled; u++, t++, weights += ELEMENTS) {
                const element *p = line + t * s->tap_stride;
                quad weight = quad_load(weights);
                UNROLL
                for (int i = 0; i < outputs; i++, p = step(p, s->input_stride))
                    vecs_madd_bytes(sums[i], quad_load(p), weight);
            }
        } while (!taps && t < s->taps);
        line += s->line_stride;
    } while (--lines);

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

// `taps` is 0 for any number.
INLINE void weigh_all(const struct stencil s, int taps) {
    ptrdiff_t first = 0;
    for (; first + OUTPUTS <= s.outputs; first += OUTPUTS)
        for (ptrdiff_t channel = 0; channel < s.width; channel += ELEMENTS)
            weigh(&s, first, channel, taps, OUTPUTS);
    for (; first < s.outputs; first++)
        for (ptrdiff_t channel = 0; channel < s.width; channel += ELEMENTS)
            weigh(&s, first, channel, taps, 1);
}

NOINLINE void weigh_3(const struct stencil *s) { weigh_all(*s, 3); }
NOINLINE void weigh_any(const struct stencil *s) { weigh_all(*s, 0); }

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
    if (s->maximum)
        maximum(*s);
    else
        (s->taps == 3 ? weigh_3 : weigh_any)(s);
}
