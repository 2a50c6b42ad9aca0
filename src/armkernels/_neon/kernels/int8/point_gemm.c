// The product of int8's Winograd points, which are shorts. Its sums take the registers that `dots` do.
#include "points.h"

enum { VECTORS = POINT_PANEL / LANES, B_STRIDE = 6 * POINT_ROW }; // as F(4,3) expands them

typedef vec sums[SUM_ROWS][VECTORS];

// Adds `steps` steps of depth: SHORT_FACTORS of them, or one.
INLINE const element *multiply(sums sum, const element *const a[], ptrdiff_t k, const element *b, int steps,
                               int rows, int vectors) {
    short_factors factors[SUM_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        factors[r] = short_factors_load(a[r] + k, steps);
    UNROLL
    for (int i = 0; i < steps; i++, b += B_STRIDE) {
        UNROLL
        for (int v = 0; v < vectors; v += 2) {
            vec shorts = vec_load((const lane *)b + v * LANES / 2);
            UNROLL
            for (int r = 0; r < rows; r++)
                vecs_madd_shorts(&sum[r][v], shorts, factors[r], i);
        }
    }
    return b;
}

INLINE void multiply_patch(const struct gemm *g, ptrdiff_t row, int rows, int vectors) {
    if (rows > SUM_ROWS)
        __builtin_unreachable();
    sums sum;
    const element *a[SUM_ROWS], *b = g->b;
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = g->a + g->a_rows[row + r];
        UNROLL
        for (int v = 0; v < vectors; v++)
            sum[r][v] = vec_splat(0);
    }
    ptrdiff_t k = *g->runs * POINT_WIDTH, end = k + g->run_length * POINT_WIDTH;
    for (ptrdiff_t whole = k + (g->run_length & -SHORT_FACTORS) * POINT_WIDTH; k != whole;
         k += SHORT_FACTORS * POINT_WIDTH)
        b = multiply(sum, a, k, b, SHORT_FACTORS, rows, vectors);
    for (; k != end; k += POINT_WIDTH)
        b = multiply(sum, a, k, b, 1, rows, vectors);
    lane *c[SUM_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++)
        c[r] = (lane *)(g->c + g->c_rows[row + r]);
    if (g->addend) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++) {
            vec *own = &sum[i / vectors][i % vectors];
            *own = add_products(*own, 1, vec_load(c[i / vectors] + i % vectors * LANES));
        }
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        vec_store(c[i / vectors] + i % vectors * LANES, sum[i / vectors][i % vectors]);
}

INLINE void multiply_rows(const struct gemm *g, int vectors) {
    for (ptrdiff_t row = 0, rows; row < g->rows; row += rows)
        switch (rows = patch_rows(g->rows - row)) {
        case 1: multiply_patch(g, row, 1, vectors); break;
        case 2: multiply_patch(g, row, 2, vectors); break;
        case 3: multiply_patch(g, row, 3, vectors); break;
        case 4: multiply_patch(g, row, 4, vectors); break;
        default: multiply_patch(g, row, 5, vectors);
        }
}

NOINLINE void half_panel(const struct gemm *g) { multiply_rows(g, VECTORS / 2); }
NOINLINE void whole_panel(const struct gemm *g) { multiply_rows(g, VECTORS); }

void point_gemm(const struct gemm *g) {
    assert(g->run_count == 1 && g->columns <= POINT_PANEL && (!g->addend || g->addend == g->c));
    assert(g->b_stride == B_STRIDE);
    prefetch_upcoming(g, 0);
    (g->columns <= POINT_PANEL / 2 ? half_panel : whole_panel)(g);
}
