#include "kernels/stencil.h"

// The constants that a loop is specialised for. `taps` is 0 for any number, at any stride.
struct shape {
    bool maximum, evens;
    int taps, stride;
};

enum { MAX_OUTPUTS = 2 * STENCIL_OUTPUTS, MAX_TAPS = 7 }; // with one input, all of armv7's registers

// With `evens`, x[1] gets the elements that this line skips: without dilation, they are the next line's.
INLINE void load_input(vec x[2], const element *p, struct shape shape) {
    if (shape.evens)
        vecs_split(x, p);
    else
        x[0] = vec_load(p);
}

// Whether two lines' weights and inputs fit the registers, beside the sums and one to spare.
INLINE bool in_pairs(struct shape shape) {
    return shape.evens && shape.taps && MAX_OUTPUTS + 2 * (shape.taps + 1) < REGISTERS;
}

INLINE vec combine(vec sum, vec x, vec weight, bool maximum) {
    return maximum ? vec_max(sum, x) : vec_accumulate(sum, x, weight);
}

INLINE void add_any_line(vec sum[], const struct stencil *s, const element *input, const element *weights,
                         struct shape shape, int outputs) {
    for (ptrdiff_t t = 0; t < s->taps; t++, input += s->tap_stride, weights += s->weight_tap_stride) {
        vec weight = vec_load(weights);
        const element *p = input;
        UNROLL
        for (int i = 0; i < outputs; i++, p = step(p, s->input_stride)) {
            vec x[2];
            load_input(x, p, shape);
            sum[i] = combine(sum[i], x[0], weight, shape.maximum);
        }
    }
}

// Adds one line or two. Loads each input once, for all the outputs that it reaches.
INLINE void add_lines(vec sum[], const struct stencil *s, const element *input, const element *weights,
                      struct shape shape, int outputs, int lines) {
    vec weight[MAX_TAPS][2];
    UNROLL
    for (int t = 0; t < shape.taps; t++, weights = step(weights, s->weight_tap_stride)) {
        UNROLL
        for (int l = 0; l < lines; l++)
            weight[t][l] = vec_load(weights + l * s->weight_line_stride);
    }
    const int inputs = (outputs - 1) * shape.stride + shape.taps;
    if (!shape.evens && inputs + shape.taps + outputs < REGISTERS) {
        vec x[REGISTERS];
        UNROLL
        for (int j = 0; j < inputs; j++, input = step(input, s->tap_stride))
            x[j] = vec_load(input);
        keep_order();
        UNROLL
        for (int t = 0; t < shape.taps; t++) {
            UNROLL
            for (int i = 0; i < outputs; i++)
                sum[i] = combine(sum[i], x[i * shape.stride + t], weight[t][0], shape.maximum);
        }
        return;
    }
    UNROLL
    for (int j = 0; j < inputs; j++, input = step(input, s->tap_stride)) {
        vec x[2];
        load_input(x, input, shape);
        UNROLL
        for (int l = 0; l < lines; l++) {
            UNROLL
            for (int i = 0; i < outputs; i++) {
                int t = j - i * shape.stride;
                if (t >= 0 && t < shape.taps)
                    sum[i] = combine(sum[i], x[l], weight[t][l], shape.maximum);
            }
        }
    }
}

INLINE void finish(vec sum[], const struct stencil *s, ptrdiff_t first, ptrdiff_t column, ptrdiff_t lanes,
                   bool maximum, int outputs) {
    if (s->addend) {
        const element *p = s->addend + first * s->addend_stride + column;
        UNROLL
        for (int i = 0; i < outputs; i++, p = step(p, s->addend_stride)) {
            vec addend = vec_load_upto(p, lanes);
            sum[i] = maximum ? vec_max(sum[i], addend) : vec_add(sum[i], addend);
        }
    }
    element *p = s->output + first * s->output_stride + column;
    UNROLL
    for (int i = 0; i < outputs && !maximum; i++)
        sum[i] = clamped(sum[i], &s->clamp);
    UNROLL
    for (int i = 0; i < outputs; i++, p = step(p, s->output_stride))
        vec_store_upto(p, sum[i], lanes);
}

// A row's last few lanes, where speed matters less than the size of so many loops.
NOINLINE void finish_part(vec sum[], const struct stencil *s, ptrdiff_t first, ptrdiff_t column,
                          int outputs) {
    for (int i = 0; i < outputs; i++)
        finish(sum + i, s, first + i, column, s->width - column, s->maximum, 1);
}

INLINE void across_lanes(const struct stencil *s, const struct stencil *shared, ptrdiff_t first,
                         struct shape shape, int outputs) {
    const element *input = s->input + first * s->input_stride, *weights = s->weights, *bias = s->bias;
    for (ptrdiff_t column = 0; column < s->width;
         column += LANES, weights += s->next_weights, bias += s->next_bias) {
        vec sum[MAX_OUTPUTS];
        UNROLL
        for (int i = 0; i < outputs; i++)
            sum[i] = vec_load(bias);
        const element *line = input + (shape.evens ? 2 * column : column), *line_weights = weights;
        ptrdiff_t lines = s->lines;
        for (; in_pairs(shape) && s->line_stride == 1 && lines > 2; lines -= 2) {
            add_lines(sum, s, line, line_weights, shape, outputs, 2);
            line += 2, line_weights += 2 * s->weight_line_stride;
        }
        do {
            if (shape.taps)
                add_lines(sum, s, line, line_weights, shape, outputs, 1);
            else
                add_any_line(sum, s, line, line_weights, shape, outputs);
            line += s->line_stride, line_weights += s->weight_line_stride;
        } while (--lines);
        if (s->width - column >= LANES) {
            finish(sum, s, first, column, LANES, shape.maximum, outputs);
            continue;
        }
        vec stored[MAX_OUTPUTS];
        UNROLL
        for (int i = 0; i < outputs; i++)
            stored[i] = sum[i];
        finish_part(stored, shared, first, column, outputs);
    }
}

INLINE void run(const struct stencil *shared, struct shape shape) {
    const struct stencil s = *shared; // a copy, which the stores can't alias
    ptrdiff_t first = 0;
    for (; first + MAX_OUTPUTS <= s.outputs; first += MAX_OUTPUTS)
        across_lanes(&s, shared, first, shape, MAX_OUTPUTS);
    for (; first + STENCIL_OUTPUTS <= s.outputs; first += STENCIL_OUTPUTS)
        across_lanes(&s, shared, first, shape, STENCIL_OUTPUTS);
    switch (s.outputs - first) {
    case 1: across_lanes(&s, shared, first, shape, 1); break;
    case 2: across_lanes(&s, shared, first, shape, 2); break;
    case 3: across_lanes(&s, shared, first, shape, 3); break;
    }
}

// The first that fits is used: the layers of MobileNet, EfficientNet and ConvNeXt, the pooling of
// ResNet and YOLO, then anything. Each gets a function of its own, in which GCC has registers enough.
// clang-format off
#define SHAPES(X) \
    X(0, 0, 3, 1) X(0, 0, 3, 2) X(0, 1, 3, 2) \
    X(0, 0, 5, 1) X(0, 0, 5, 2) X(0, 1, 5, 2) X(0, 0, 7, 1) \
    X(1, 0, 3, 2) X(1, 1, 3, 2) X(1, 0, 5, 1) \
    X(0, 0, 0, 0) X(0, 1, 0, 0) X(1, 0, 0, 0) X(1, 1, 0, 0)
// clang-format on

#define SPECIALISE(a, b, c, d)                                                                               \
    static void run_##a##b##c##d(const struct stencil *s) { run(s, (struct shape){a, b, c, d}); }
SHAPES(SPECIALISE)

#define TABLE_ROW(a, b, c, d) {{a, b, c, d}, run_##a##b##c##d},
static const struct loop {
    struct shape shape;
    void (*run)(const struct stencil *);
} loops[] = {SHAPES(TABLE_ROW)};

static bool fits(struct shape shape, const struct stencil *s) {
    return s->maximum == shape.maximum && s->evens == shape.evens &&
           (shape.taps == 0 || (s->taps == shape.taps && s->input_stride == shape.stride * s->tap_stride));
}

void stencil(const struct stencil *s) {
    assert(s->outputs >= 1 && s->width >= 1 && s->lines >= 1 && s->taps >= 1);
    const struct loop *loop = loops;
    while (!fits(loop->shape, s))
        loop++;
    loop->run(s);
}
