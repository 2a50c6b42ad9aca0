// The micro-kernel for int8. Each lane of B holds DEPTH_UNIT weights of one column.
#pragma once

#include "kernels/gemm.h"

typedef dots sums[SUM_ROWS][PANEL_VECTORS];

#ifdef DOTS_BY_LANE
#define add_product(sum, column, row, i) (*(sum) = dots_add_unit(*(sum), row, column, i))
#endif
#include "kernels/in_order.h"

INLINE void load_panel_row(quad columns[], const element *b, int vectors) {
    UNROLL
    for (int v = 0; v < vectors; v++)
        columns[v] = quad_load(b + v * QUAD_BYTES);
}

INLINE void multiply_unit(sums sum, const element *const a[], ptrdiff_t k, const element *b, int rows,
                          int vectors) {
    quad columns[PANEL_VECTORS];
    load_panel_row(columns, b, vectors);
    UNROLL
    for (int r = 0; r < rows; r++) {
        quad unit = unit_load(a[r] + k);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = dots_add(sum[r][v], unit, columns[v]);
    }
}

// DOT_UNITS units of depth, which lie `stride` apart in B.
INLINE void multiply_units(sums sum, const element *const a[], ptrdiff_t k, const element *b,
                           ptrdiff_t stride, int rows, int vectors) {
    quad columns[2][PANEL_VECTORS];
    __builtin_prefetch(b + PREFETCH_ELEMENTS);
#ifdef DOTS_BY_LANE
    quad units[SUM_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        units[r] = quad_load(a[r] + k);
    UNROLL
    for (int i = 0; i < DOT_UNITS; i++, b += stride) {
        load_panel_row(columns[0], b, vectors);
        if (i > 0)
            __builtin_prefetch(b + PREFETCH_ELEMENTS);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = dots_add_unit(sum[r][v], units[r], columns[0][v], i);
        }
    }
#elif defined(DOTS_IN_STAGES) // nothing follows closely on what it needs, for in-order cores
    quad units[2] = {unit_load(a[0] + k), unit_load(a[0] + k + DEPTH_UNIT)};
    load_panel_row(columns[0], b, vectors);
    load_panel_row(columns[1], b + stride, vectors);
    UNROLL
    for (int r = 0; r < rows; r++) {
        dot_products products[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            products[v] = dot_products_of(units[0], columns[0][v]);
        keep_order();
        UNROLL
        for (int v = 0; v < vectors; v++)
            products[v] = dot_products_add(products[v], units[1], columns[1][v]);
        if (r + 1 < rows)
            units[0] = unit_load(a[r + 1] + k), units[1] = unit_load(a[r + 1] + k + DEPTH_UNIT);
        keep_order();
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = dots_add_products(sum[r][v], products[v]);
    }
#else
    load_panel_row(columns[0], b, vectors);
    load_panel_row(columns[1], b + stride, vectors);
    UNROLL
    for (int r = 0; r < rows; r++) {
        const quad units[2] = {unit_load(a[r] + k), unit_load(a[r] + k + DEPTH_UNIT)};
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = dots_add_two(sum[r][v], units, columns[0][v], columns[1][v]);
    }
#endif
}

INLINE void store_sums(sums sum, const struct gemm *g, struct patch t, bool clamps, int rows, int vectors) {
    const struct rescale rescale = g->rescale;
    const ptrdiff_t columns = (vectors - 1) * LANES + t.last_lanes, *c_rows = g->c_rows + t.row;
    const element low = rescale.low, high = rescale.high;
    element *c = g->c + t.column;
    reals scales[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        scales[v] = reals_load(rescale.scales + t.column + v * LANES);
    UNROLL
    for (int v = 0; v < vectors; v += 2) {
        int w = v + 1 < vectors ? v + 1 : v;
        reals low_half[SUM_ROWS], high_half[SUM_ROWS]; // row by row, each step would wait for the last
        UNROLL
        for (int r = 0; r < rows; r++)
            low_half[r] = vec_to_reals(dots_total(sum[r][v])),
            high_half[r] = vec_to_reals(dots_total(sum[r][w]));
        UNROLL
        for (int r = 0; r < rows; r++)
            low_half[r] = reals_mul(low_half[r], scales[v]),
            high_half[r] = reals_mul(high_half[r], scales[w]);
        octet y[SUM_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            y[r] = octet_round(low_half[r], high_half[r], rescale.zero);
        UNROLL
        for (int r = 0; r < rows; r++)
            octet_store(c + c_rows[r] + v * LANES, clamps ? octet_clamp(y[r], low, high) : y[r],
                        v + 2 < vectors ? 2 * LANES : columns - v * LANES);
    }
}

INLINE void multiply_patch(const struct gemm *g, struct patch t, enum core core, int rows, int vectors) {
    sums sum;
    if (g->resumes) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = dots_from(vec_load(g->carry + g->carry_rows[t.row + r] + t.column + v * LANES));
        }
    } else {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            dots bias = dots_from(vec_load(g->bias + t.column + v * LANES));
            UNROLL
            for (int r = 0; r < rows; r++)
                sum[r][v] = bias;
        }
    }
    const element *a[SUM_ROWS], *b = t.b;
    UNROLL
    for (int r = 0; r < rows; r++)
        a[r] = g->a + g->a_rows[t.row + r];
    const ptrdiff_t *run = g->runs, stride = DEPTH_UNIT * t.b_stride;
    const ptrdiff_t fast =
        DOTS_NEED_CARE && g->rescale.has_lowest ? 0 : g->run_length & -(DOT_UNITS * DEPTH_UNIT);
    do {
        ptrdiff_t k = *run, end = k + g->run_length, whole = k + fast;
        if (core != OUT_OF_ORDER && k != whole)
            b = multiply_in_order(core, sum, a, k, whole, b, stride, rows, vectors), k = whole;
        for (; k != whole; k += DOT_UNITS * DEPTH_UNIT, b += DOT_UNITS * stride)
            multiply_units(sum, a, k, b, stride, rows, vectors);
        for (; k != end; k += DEPTH_UNIT, b += stride)
            multiply_unit(sum, a, k, b, rows, vectors);
    } while (++run != g->runs + g->run_count);
    if (g->pauses) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                vec_store_upto(g->carry + g->carry_rows[t.row + r] + t.column + v * LANES,
                               dots_total(sum[r][v]), v == vectors - 1 ? t.last_lanes : LANES);
        }
    } else if (g->clamp.applies) {
        store_sums(sum, g, t, true, rows, vectors);
    } else {
        store_sums(sum, g, t, false, rows, vectors);
    }
}

// The micro-kernel sees to the carry itself.
INLINE void run_pass(const struct gemm *g, void (*multiply_all)(const struct gemm *)) {
    assert(g->run_length % DEPTH_UNIT == 0 && g->bias && !g->bias_per_row && !g->addend);
    multiply_all(g);
}
