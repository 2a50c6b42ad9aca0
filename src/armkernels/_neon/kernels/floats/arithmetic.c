#include "kernels/arithmetic.h"

#include "kernels/bytes.h"
#include "kernels/convert.h"

enum { RUN = 4 }; // vectors in one step of the loop

INLINE vec combine(enum formula formula, vec a, vec b, vec c) {
    const vec minus = vec_splat(-1);
    switch (formula) {
    case ADD: return vec_add(a, b);
    case SUBTRACT: return vec_sub(a, b);
    case MULTIPLY: return vec_mul(a, b);
    case DIVIDE: return a / b; // exact, also by 0, which armv7's vec_div is not
    case MAXIMUM: return vec_max(a, b);
    case MINIMUM: return vec_mul(vec_max(vec_mul(a, minus), vec_mul(b, minus)), minus);
    case LEAK: return vec_if_less(a, vec_splat(0), vec_mul(a, b), a);
    case MULTIPLY_ADD: return vec_madd(c, a, b);
    default: return a;
    }
}

INLINE vec result_at(enum formula formula, const element *terms[], const struct clamp *clamp, ptrdiff_t i,
                     ptrdiff_t n) {
    vec x[TERMS];
    UNROLL
    for (int t = 0; t < TERMS; t++)
        x[t] = t < terms_of(formula) ? vec_load_upto(terms[t] + i, n) : x[0];
    return clamped(combine(formula, x[0], x[1], x[2]), clamp);
}

// A repeated value is read from a short run of copies, whose pointer stands still. So one loop serves
// every way to broadcast.
INLINE void run(enum formula formula, const struct calculation c, const struct clamp clamp) {
    element copies[TERMS][RUN * LANES];
    for (ptrdiff_t row = 0; row < c.rows; row++) {
        const element *terms[TERMS];
        element *output = (element *)((char *)c.output + row * c.output_row_bytes);
        UNROLL
        for (int t = 0; t < terms_of(formula); t++) {
            terms[t] = (const element *)((const char *)c.terms[t].data + row * c.terms[t].row_bytes);
            if (c.terms[t].repeats)
                fill_elements(copies[t], *terms[t], RUN * LANES), terms[t] = copies[t];
        }
        ptrdiff_t left = c.columns;
        for (; left >= RUN * LANES; left -= RUN * LANES, output += RUN * LANES) {
            vec y[RUN];
            UNROLL
            for (int v = 0; v < RUN; v++)
                y[v] = result_at(formula, terms, &clamp, v * LANES, LANES);
            UNROLL
            for (int v = 0; v < RUN; v++)
                vec_store(output + v * LANES, y[v]);
            UNROLL
            for (int t = 0; t < terms_of(formula); t++)
                terms[t] += c.terms[t].repeats ? 0 : RUN * LANES;
        }
        for (ptrdiff_t i = 0; i < left; i += LANES)
            vec_store_upto(output + i, result_at(formula, terms, &clamp, i, left - i), left - i);
    }
}

static void convert_rows(const struct calculation *c) {
    for (ptrdiff_t row = 0; row < c->rows && CONVERTS; row++) {
        const void *from = (const char *)c->terms[0].data + row * c->terms[0].row_bytes;
        void *to = (char *)c->output + row * c->output_row_bytes;
        if (c->formula == NARROW)
            narrow_elements(to, from, c->columns);
        else
            widen_elements(to, from, c->columns);
    }
}

INLINE float combine_scalars(enum formula formula, float a, float b, float c) {
    switch (formula) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MAXIMUM: return a > b || a != a ? a : b;
    case MINIMUM: return a < b || a != a ? a : b;
    case LEAK: return a < 0 ? a * b : a;
    case MULTIPLY_ADD: return a * b + c;
    default: return a;
    }
}

// A tiny constant often guards a quotient or a logarithm, so it must not vanish.
INLINE void run_in_scalars(const struct calculation *c, struct clamp clamp) {
    for (ptrdiff_t row = 0; row < c->rows; row++)
        for (ptrdiff_t i = 0; i < c->columns; i++) {
            float x[TERMS] = {0};
            for (int t = 0; t < terms_of(c->formula); t++) {
                const struct term *term = &c->terms[t];
                x[t] =
                    ((const element *)step_bytes(term->data, row * term->row_bytes))[term->repeats ? 0 : i];
            }
            float y = combine_scalars(c->formula, x[0], x[1], x[2]);
            ((element *)step_bytes(c->output, row * c->output_row_bytes))[i] = clamped_number(y, &clamp);
        }
}

void calculate(const struct calculation *c, const struct job *job) {
    const struct clamp clamp = job->epilogue.clamp;
    subnormals_were_flushed();
    switch (c->formula) {
    case NARROW:
    case WIDEN: convert_rows(c); break;
    case ADD: run(ADD, *c, clamp); break;
    case SUBTRACT: run(SUBTRACT, *c, clamp); break;
    case MULTIPLY: run(MULTIPLY, *c, clamp); break;
    case DIVIDE: run(DIVIDE, *c, clamp); break;
    case MAXIMUM: run(MAXIMUM, *c, clamp); break;
    case MINIMUM: run(MINIMUM, *c, clamp); break;
    case LEAK: run(LEAK, *c, clamp); break;
    case MULTIPLY_ADD: run(MULTIPLY_ADD, *c, clamp); break;
    default: run(COPY, *c, clamp);
    }
    if (subnormals_were_flushed() && c->output != c->terms[0].data)
        run_in_scalars(c, clamp);
}
