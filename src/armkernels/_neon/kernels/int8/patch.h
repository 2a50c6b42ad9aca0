// The micro-kernel for int8. Each lane of B holds DEPTH_UNIT weights of one column.
#pragma once

#include "kernels/gemm.h"
#include "requantise.h"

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

#ifdef DOTS_IN_STAGES
// One unit of depth, or two. Nothing follows closely on what it needs, for in-order cores.
INLINE void multiply_in_stages(sums sum, const element *const a[], ptrdiff_t k, const element *b,
                               ptrdiff_t stride, int count, int rows, int vectors) {
    quad units[2], columns[2][PANEL_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++)
        units[i] = unit_load(a[0] + k + i * DEPTH_UNIT);
    keep_order();
    UNROLL
    for (int i = 0; i < count; i++)
        load_panel_row(columns[i], b + i * stride, vectors);
    dot_products products[PANEL_VECTORS];
    UNROLL
    for (int r = 0; r <= rows; r++) {
        // A row's products start between the last row's additions, which take a Cortex-A72's other pipe.
        UNROLL
        for (int v = 0; v < vectors; v++) {
            keep_order();
            if (r > 0)
                sum[r - 1][v] = dots_add_products(sum[r - 1][v], products[v]);
            if (r < rows)
                products[v] = dot_products_of(units[0], columns[0][v]);
        }
        keep_order();
        if (r + 1 < rows)
            units[0] = unit_load(a[r + 1] + k);
        UNROLL
        for (int v = 0; v < vectors; v++)
            if (count == 2 && r < rows)
                products[v] = dot_products_add(products[v], units[1], columns[1][v]);
        if (count == 2 && r + 1 < rows)
            units[1] = unit_load(a[r + 1] + k + DEPTH_UNIT);
    }
}
#endif

INLINE void multiply_unit(sums sum, const element *const a[], ptrdiff_t k, const element *b, int rows,
                          int vectors) {
#ifdef DOTS_IN_STAGES
    multiply_in_stages(sum, a, k, b, 0, 1, rows, vectors);
#else
    quad units[SUM_ROWS], columns[PANEL_VECTORS];
    UNROLL
    for (int r = 0; r < rows && REGISTERS >= 32; r++)
        units[r] = unit_load(a[r] + k);
    load_panel_row(columns, b, vectors);
    keep_order();
    UNROLL
    for (int r = 0; r < rows; r++) {
        quad unit = REGISTERS >= 32 ? units[r] : unit_load(a[r] + k);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = dots_add(sum[r][v], unit, columns[v]);
    }
#endif
}

// DOT_UNITS units of depth, which lie `stride` apart in B.
INLINE void multiply_units(sums sum, const element *const a[], ptrdiff_t k, const element *b,
                           ptrdiff_t stride, int rows, int vectors) {
    __builtin_prefetch(b + PREFETCH_ELEMENTS);
#ifdef DOTS_BY_LANE
    quad units[SUM_ROWS], columns[PANEL_VECTORS];
    UNROLL
    for (int r = 0; r < rows; r++)
        units[r] = quad_load(a[r] + k);
    UNROLL
    for (int i = 0; i < DOT_UNITS; i++, b += stride) {
        load_panel_row(columns, b, vectors);
        if (i > 0)
            __builtin_prefetch(b + PREFETCH_ELEMENTS);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = dots_add_unit(sum[r][v], units[r], columns[v], i);
        }
    }
#elif defined(DOTS_IN_STAGES)
    multiply_in_stages(sum, a, k, b, stride, DOT_UNITS, rows, vectors);
#else
    quad columns[2][PANEL_VECTORS];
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
    element *c[SUM_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        c[r] = step(g->c + t.column, c_rows[r]);
    reals scales[PANEL_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        scales[v] = reals_load(rescale.scales + t.column + v * LANES);
    UNROLL
    for (int v = 0; v < vectors; v += 2) {
        int w = v + 1 < vectors ? v + 1 : v;
        vec totals[2 * SUM_ROWS];
        UNROLL
        for (int r = 0; r < rows; r++)
            totals[2 * r] = dots_total(sum[r][v]), totals[2 * r + 1] = dots_total(sum[r][w]);
        octet y[SUM_ROWS];
        requantise(y, totals, (reals[]){scales[v], scales[w]}, rescale.zero, rows);
        UNROLL
        for (int r = 0; r < rows; r++)
            octet_store(c[r] + v * LANES, clamps ? octet_clamp(y[r], low, high) : y[r],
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
        a[r] = t.a + g->a_rows[t.row + r];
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
