// The stencil for int8: one pass, with a quad of channels in the lanes. A maximum needs no rescaling.
// A weight of nine bits comes as two that add up to it, so its tap is taken twice. Their products fit 16
// bits.
#include "kernels/stencil.h"

#include "requantise.h"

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
        const reals scales[] = {reals_load(s->rescale.scales + at),
                                reals_load(s->rescale.scales + at + LANES)};
        vec pairs[2 * OUTPUTS];
        UNROLL
        for (int i = 0; i < 2 * outputs; i++)
            pairs[i] = sums[i / 2][v + i % 2];
        octet y[OUTPUTS];
        requantise(y, pairs, scales, s->rescale.zero, outputs);
        UNROLL
        for (int i = 0; i < outputs; i++)
            y[i] = octet_clamp(y[i], s->rescale.low, s->rescale.high);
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

#ifdef HAS_TRIPLES

// Returns where the next would lie.
INLINE const element *load_triples(triple out[], const element *p, ptrdiff_t down, ptrdiff_t across,
                                   int count) {
    octet rows[3][3];
    UNROLL
    for (int j = 0; j < count; j++, p = step(p, across))
        rows[j][0] = octet_load(p), rows[j][1] = octet_load(p + down), rows[j][2] = octet_load(p + 2 * down);
    keep_order();
    UNROLL
    for (int j = 0; j < count; j++)
        out[j] = triple_of(rows[j]);
    keep_order();
    return p;
}

// The usual 3x3 stencil slides along the row, with an octet's weights in registers.
INLINE void slide(const struct stencil s, int stride) {
    const int kept = 3 - stride;
    for (ptrdiff_t channel = 0; channel < s.width; channel += 2 * LANES) {
        const element *weights = s.weights + channel / ELEMENTS * s.next_weights + channel % ELEMENTS;
        const vec bias[] = {vec_load(s.bias + channel), vec_load(s.bias + channel + LANES)};
        const float *scale = s.rescale.scales + channel;
        const reals scales[] = {reals_load(scale), reals_load(scale + LANES)};
        triple w[3], x[4];
        load_triples(w, weights, 3 * ELEMENTS, ELEMENTS, 3);
        for (ptrdiff_t left = s.outputs; left > 0;) {
            left = max(left, OUTPUTS); // the last step overlaps the one before
            const element *input = s.input + (s.outputs - left) * s.input_stride + channel;
            element *output = s.output + (s.outputs - left) * s.output_stride + channel;
            input = load_triples(x, input, s.line_stride, s.tap_stride, kept);
            do {
                vec sums[2 * OUTPUTS];
                UNROLL
                for (int i = 0; i < OUTPUTS; i++) {
                    if (i * stride % 2 == 0)
                        input = load_triples(x + kept, input, s.line_stride, s.tap_stride, 2);
                    sums[2 * i] = bias[0], sums[2 * i + 1] = bias[1];
                    vecs_madd_triples(sums + 2 * i, x, w);
                    WORK_OUT_BY_NOW(sums[2 * i]);
                    WORK_OUT_BY_NOW(sums[2 * i + 1]);
                    UNROLL
                    for (int j = 0; j < kept + 2 - stride; j++)
                        x[j] = x[j + stride];
                }
                octet y[OUTPUTS];
                requantise(y, sums, scales, s.rescale.zero, OUTPUTS);
                UNROLL
                for (int i = 0; i < OUTPUTS; i++, output = step(output, s.output_stride))
                    octet_store(output, octet_clamp(y[i], s.rescale.low, s.rescale.high), 2 * LANES);
            } while ((left -= OUTPUTS) >= OUTPUTS);
        }
    }
}

NOINLINE void slide_by_one(const struct stencil *s) { slide(*s, 1); }
NOINLINE void slide_by_two(const struct stencil *s) { slide(*s, 2); }

// Returns whether it suited.
static bool weigh_triples(const struct stencil *s) {
    bool by_one = s->input_stride == s->tap_stride;
    if (s->lines != 3 || s->taps != 3 || s->next_weights != 9 * ELEMENTS || s->outputs < OUTPUTS ||
        s->width % (2 * LANES) || (DOTS_NEED_CARE && s->rescale.has_lowest) ||
        !(by_one || s->input_stride == 2 * s->tap_stride))
        return false;
    (by_one ? slide_by_one : slide_by_two)(s);
    return true;
}

#else
#define weigh_triples(s) false
#endif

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
    else if (!weigh_triples(s))
        weigh_all(*s);
}
