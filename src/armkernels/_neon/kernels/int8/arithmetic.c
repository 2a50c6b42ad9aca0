// Arithmetic on int8. FACTORS_AND_ZEROS has a factor and a zero point for a, and then the same for b:
//     ADD        a' * a's factor + b' * b's factor        NARROW   a / a's factor
//     MULTIPLY   a' * b' * a's factor                     WIDEN    a' * a's factor
// where a' and b' are less their zero points. All but WIDEN are then rounded, as sums are.
// NARROW's result takes a's zero point.
#include "kernels/arithmetic.h"

#include "kernels/bytes.h"

enum { OCTET = 2 * LANES, OCTETS = REGISTERS >= 32 ? 4 : 2, RUN = OCTETS * OCTET };

struct constants {
    float factors[2];
    element zeros[2];
    struct rescale rescale;
};

// Instruction sets round NaN differently. As 0, it gives the zero point on all of them.
INLINE reals without_nan(reals x) { return (reals)((vec)x & (vec)(x == x)); }

// Each step is taken for the whole run, so that the steps don't wait for each other.
INLINE void run_step(enum formula formula, void *output, const void *a, const element *b,
                     const struct constants *k) {
    reals x[2 * OCTETS], y[2 * OCTETS];
    UNROLL
    for (int i = 0; i < 2 * OCTETS; i += 2) {
        vec centred[2];
        if (formula == NARROW) {
            x[i] = reals_load((const float *)a + i * LANES),
            x[i + 1] = reals_load((const float *)a + (i + 1) * LANES);
            continue;
        }
        octet_centre(centred, (const element *)a + i * LANES, k->zeros[0]);
        x[i] = vec_to_reals(centred[0]), x[i + 1] = vec_to_reals(centred[1]);
        if (formula != WIDEN) {
            octet_centre(centred, b + i * LANES, k->zeros[1]);
            y[i] = vec_to_reals(centred[0]), y[i + 1] = vec_to_reals(centred[1]);
        }
    }
    const reals first = reals_splat(k->factors[0]), second = reals_splat(k->factors[1]);
    UNROLL
    for (int i = 0; i < 2 * OCTETS; i++)
        x[i] = formula == NARROW     ? without_nan(reals_steps(x[i], first, second))
               : formula == WIDEN    ? reals_mul(x[i], first)
               : formula == MULTIPLY ? reals_mul(reals_mul(x[i], y[i]), first)
                                     : reals_add(reals_mul(x[i], first), reals_mul(y[i], second));
    UNROLL
    for (int i = 0; i < 2 * OCTETS; i += 2)
        if (formula == WIDEN)
            reals_store((float *)output + i * LANES, x[i]),
                reals_store((float *)output + (i + 1) * LANES, x[i + 1]);
        else
            octet_store(
                (element *)output + i * LANES,
                octet_clamp(octet_round(x[i], x[i + 1], k->rescale.zero), k->rescale.low, k->rescale.high),
                OCTET);
}

// A repeated value, and a row's last few, are read from copies.
INLINE void run(enum formula formula, const struct calculation c, const struct constants k) {
    const ptrdiff_t in = formula == NARROW ? sizeof(float) : SIZE,
                    out = formula == WIDEN ? sizeof(float) : SIZE;
    float last[RUN];
    _Alignas(float) uint8_t copies[2][sizeof last] = {0};
    for (ptrdiff_t row = 0; row < c.rows; row++) {
        const uint8_t *terms[2] = {NULL, NULL};
        uint8_t *output = (uint8_t *)c.output + row * c.output_row_bytes;
        for (int t = 0; t < terms_of(formula); t++) {
            terms[t] = (const uint8_t *)c.terms[t].data + row * c.terms[t].row_bytes;
            if (c.terms[t].repeats)
                terms[t] = memset(copies[t], *terms[t], RUN);
        }
        for (ptrdiff_t left = c.columns; left > 0; left -= RUN, output += RUN * out) {
            for (int t = 0; t < terms_of(formula) && left < RUN; t++)
                if (!c.terms[t].repeats)
                    copy_bytes(copies[t], terms[t], left * in), terms[t] = copies[t];
            run_step(formula, left < RUN ? (void *)last : output, terms[0], (const element *)terms[1], &k);
            if (left < RUN)
                copy_bytes(output, (uint8_t *)last, left * out);
            for (int t = 0; t < terms_of(formula) && left > RUN; t++)
                terms[t] += c.terms[t].repeats ? 0 : RUN * in;
        }
    }
}

static void copy_rows(const struct calculation *c) {
    for (ptrdiff_t row = 0; row < c->rows; row++) {
        const uint8_t *from = (const uint8_t *)c->terms[0].data + row * c->terms[0].row_bytes;
        uint8_t *to = (uint8_t *)c->output + row * c->output_row_bytes;
        if (c->terms[0].repeats)
            memset(to, *from, c->columns);
        else
            copy_bytes(to, from, c->columns);
    }
}

void calculate(const struct calculation *c, const struct job *job) {
    if (c->formula == COPY)
        return copy_rows(c);
    const float *given = job->operands[FACTORS_AND_ZEROS];
    struct constants k = {{given[0], given[2]}, {(element)given[1], (element)given[3]}, rescale_of(job, 0)};
    switch (c->formula) {
    case NARROW: k.factors[1] = 1 / k.factors[0], k.rescale.zero = k.zeros[0], run(NARROW, *c, k); break;
    case WIDEN: run(WIDEN, *c, k); break;
    case ADD: run(ADD, *c, k); break;
    default: assert(c->formula == MULTIPLY), run(MULTIPLY, *c, k);
    }
}
