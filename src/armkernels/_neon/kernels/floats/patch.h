// The micro-kernel in floating point.
#pragma once

#include "kernels/gemm.h"

// float16 loses small terms that meet a large sum, so each pass is summed on its own, and added afterwards.
enum { SUMS_APART = sizeof(lane) < sizeof(total) };

typedef vec sums[SUM_ROWS][PANEL_VECTORS];

#define add_product(sum, column, row, i) (*(sum) = vec_madd_factor(*(sum), (vec)(column), (factors)(row), i))
#include "kernels/in_order.h"

enum bias { NO_BIAS, BY_ROW, BY_COLUMN };

INLINE void start_sums(sums sum, const struct gemm *g, struct patch t, enum bias kind, bool adds, int rows,
                       int vectors) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        const element *addend = adds ? step(g->addend + t.column, g->addend_rows[t.row + r]) : NULL;
        UNROLL
        for (int v = 0; v < vectors; v++) {
            vec start = kind == BY_ROW      ? vec_splat(g->bias[t.row + r])
                        : kind == BY_COLUMN ? vec_load(g->bias + t.column + v * LANES)
                                            : vec_splat(0);
            if (adds) {
                vec old = vec_load_upto(addend + v * LANES, v == vectors - 1 ? t.last_lanes : LANES);
                start = kind == NO_BIAS ? old : vec_add(old, start);
            }
            sum[r][v] = start;
        }
    }
}

INLINE void start_with_bias(sums sum, const struct gemm *g, struct patch t, bool adds, int rows,
                            int vectors) {
    if (!g->bias)
        start_sums(sum, g, t, NO_BIAS, adds, rows, vectors);
    else if (g->bias_per_row)
        start_sums(sum, g, t, BY_ROW, adds, rows, vectors);
    else
        start_sums(sum, g, t, BY_COLUMN, adds, rows, vectors);
}

// Adds `steps` steps of depth: FACTORS of them by lane, or one by broadcast.
INLINE const element *multiply(sums sum, const element *const a[], ptrdiff_t k, const element *b,
                               ptrdiff_t b_stride, int steps, int rows, int vectors) {
    factors factor[SUM_ROWS];
    UNROLL
    for (int r = 0; r < rows && steps == FACTORS; r++)
        factor[r] = factors_load(a[r] + k);
    vec splats[SUM_ROWS];
    const bool splats_fit = (rows + 1) * (vectors + 1) <= REGISTERS; // in-order cores want them early
    UNROLL
    for (int r = 0; r < rows; r++)
        if (steps == 1 && splats_fit)
            splats[r] = vec_splat(a[r][k]);
    UNROLL
    for (int i = 0; i < steps; i++, b += b_stride) {
        vec column[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            column[v] = vec_load(b + v * LANES);
        if (i * PANEL % LINE == 0) // a single row gets through B several times as fast
            __builtin_prefetch(b + PREFETCH_ELEMENTS * (rows == 1 ? 4 : 1));
        if (steps == 1)
            keep_order();
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = steps == FACTORS ? vec_madd_factor(sum[r][v], column[v], factor[r], i)
                                             : vec_accumulate(sum[r][v], column[v],
                                                              splats_fit ? splats[r] : vec_splat(a[r][k]));
        }
    }
    return b;
}

INLINE void add_addend(sums sum, const struct gemm *g, struct patch t, int rows, int vectors) {
    UNROLL
    for (int r = 0; r < rows; r++) {
        const element *addend = step(g->addend + t.column, g->addend_rows[t.row + r]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = vec_add(sum[r][v],
                                vec_load_upto(addend + v * LANES, v == vectors - 1 ? t.last_lanes : LANES));
    }
}

INLINE void store_sums(sums sum, const struct gemm *g, struct patch t, bool clamps, int rows, int vectors) {
    const struct clamp clamp = g->clamp;
    element *c = g->c + t.column;
    const ptrdiff_t *c_rows = g->c_rows + t.row;
    UNROLL
    for (int r = 0; r < rows; r++) {
        element *row = step(c, c_rows[r]);
        UNROLL
        for (int v = 0; v < vectors && clamps; v++)
            sum[r][v] = clamped(sum[r][v], &clamp);
        UNROLL
        for (int v = 0; v < vectors; v++)
            vec_store_upto(row + v * LANES, sum[r][v], v == vectors - 1 ? t.last_lanes : LANES);
    }
}

// The micro-kernel.
INLINE void multiply_patch(const struct gemm *g, struct patch t, enum core core, int rows, int vectors) {
    sums sum;
    if (g->addend && !SUMS_APART)
        start_with_bias(sum, g, t, true, rows, vectors);
    else
        start_with_bias(sum, g, t, false, rows, vectors);
    const element *a[SUM_ROWS], *b = t.b;
    UNROLL
    for (int r = 0; r < rows; r++)
        a[r] = t.a + g->a_rows[t.row + r];
    const ptrdiff_t *run = g->runs;
    do {
        ptrdiff_t k = *run, end = k + g->run_length, whole = k + (g->run_length & -FACTORS);
        if (core != OUT_OF_ORDER && k != whole)
            b = multiply_in_order(core, sum, a, k, whole, b, t.b_stride, rows, vectors), k = whole;
        for (; k != whole; k += FACTORS)
            b = multiply(sum, a, k, b, t.b_stride, FACTORS, rows, vectors);
        for (; k != end; k++)
            b = multiply(sum, a, k, b, t.b_stride, 1, rows, vectors);
    } while (++run != g->runs + g->run_count);
    if (g->addend && SUMS_APART)
        add_addend(sum, g, t, rows, vectors);
    if (g->clamp.applies)
        store_sums(sum, g, t, true, rows, vectors);
    else
        store_sums(sum, g, t, false, rows, vectors);
}

#ifdef ELEMENT_float16

INLINE void gather_vector(const struct gemm *g, element *c, total *carry, ptrdiff_t n, bool resumes,
                          bool pauses) {
    wide sum[2];
    vec_widen(sum, vec_load_upto(c, n));
    for (int half = 0; half < 2 && resumes; half++)
        sum[half] = wide_add(sum[half], wide_load_floats(carry + half * WIDE_LANES));
    if (!pauses)
        return vec_store_upto(c, clamped(vec_narrow(sum), &g->clamp), n);
    total last[LANES], *to = n >= LANES ? carry : last;
    wide_store(to, sum[0]), wide_store(to + WIDE_LANES, sum[1]);
    if (n < LANES)
        memcpy(carry, last, n * sizeof(total));
}

// Adds a pass's sums, which are in C, to the carry; or after the last pass, the carry to them.
INLINE void gather_pass(const struct gemm g, bool resumes, bool pauses) {
    const ptrdiff_t whole = g.columns & -LANES;
    for (ptrdiff_t row = 0; row < g.rows; row++) {
        element *c = g.c + g.c_rows[row];
        total *carry = g.carry + g.carry_rows[row];
        for (ptrdiff_t i = 0; i != whole; i += LANES)
            gather_vector(&g, c + i, carry + i, LANES, resumes, pauses);
        if (whole != g.columns)
            gather_vector(&g, c + whole, carry + whole, g.columns % LANES, resumes, pauses);
    }
}

// The sum of two passes is rounded once, whether it is taken in halves or not, so they need no carry.
INLINE void run_pass(const struct gemm *g, void (*multiply_all)(const struct gemm *)) {
    if (!g->resumes && !g->pauses)
        return multiply_all(g);
    struct gemm pass = *g;
    pass.clamp.applies &= !g->carry && !g->pauses;
    if (g->resumes)
        pass.addend = g->carry ? NULL : g->c, pass.addend_rows = g->c_rows, pass.bias = NULL;
    multiply_all(&pass);
    if (g->carry)
        !g->resumes ? gather_pass(*g, false, true)
        : g->pauses ? gather_pass(*g, true, true)
                    : gather_pass(*g, true, false);
}

#else

// Totals are elements here, so the carry is just another addend or C.
INLINE void run_pass(const struct gemm *g, void (*multiply_all)(const struct gemm *)) {
    if (!g->resumes && !g->pauses)
        return multiply_all(g);
    struct gemm pass = *g;
    if (g->resumes)
        pass.addend = g->carry, pass.addend_rows = g->carry_rows, pass.bias = NULL;
    if (g->pauses)
        pass.c = g->carry, pass.c_rows = g->carry_rows, pass.clamp.applies = false;
    multiply_all(&pass);
}

#endif
