#include "gemm.h"

enum {
    // Panels are taken in groups of this size, which stay in L1 while A's rows pass.
    RESIDENT_B_ELEMENTS = L1_BYTES / 2 / SIZE,
    // About 16 rows of a panel ahead: at full speed that covers the latency of DRAM.
    PREFETCH_ELEMENTS = 16 * PANEL,
};

// A patch of C, held in registers. Its last vector has `last_lanes` lanes in use.
struct patch {
    ptrdiff_t row, column, last_lanes, b_stride;
    const element *b;
};

typedef vec sums[SUM_ROWS][PANEL_VECTORS];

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
    UNROLL
    for (int i = 0; i < steps; i++, b += b_stride) {
        vec column[PANEL_VECTORS];
        UNROLL
        for (int v = 0; v < vectors; v++)
            column[v] = vec_load(b + v * LANES);
        if (i * PANEL % LINE == 0)
            __builtin_prefetch(b + PREFETCH_ELEMENTS);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sum[r][v] = steps == FACTORS ? vec_madd_factor(sum[r][v], column[v], factor[r], i)
                                             : vec_madd(sum[r][v], column[v], vec_splat(a[r][k]));
        }
    }
    return b;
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
INLINE void multiply_patch(const struct gemm *g, struct patch t, int rows, int vectors) {
    if (rows > SUM_ROWS || vectors > PANEL_VECTORS)
        __builtin_unreachable();
    sums sum;
    if (g->addend)
        start_with_bias(sum, g, t, true, rows, vectors);
    else
        start_with_bias(sum, g, t, false, rows, vectors);
    const element *a[SUM_ROWS], *b = t.b;
    UNROLL
    for (int r = 0; r < rows; r++)
        a[r] = g->a + g->a_rows[t.row + r];
    const ptrdiff_t *run = g->runs;
    do {
        ptrdiff_t k = *run, end = k + g->run_length;
        for (ptrdiff_t whole = k + (g->run_length & -FACTORS); k != whole; k += FACTORS)
            b = multiply(sum, a, k, b, t.b_stride, FACTORS, rows, vectors);
        for (; k != end; k++)
            b = multiply(sum, a, k, b, t.b_stride, 1, rows, vectors);
    } while (++run != g->runs + g->run_count);
    if (g->clamp.applies)
        store_sums(sum, g, t, true, rows, vectors);
    else
        store_sums(sum, g, t, false, rows, vectors);
}

INLINE void multiply_rows(const struct gemm *g, struct patch t, ptrdiff_t rows, int vectors) {
    switch (rows) {
    case 1: multiply_patch(g, t, 1, vectors); break;
    case 2: multiply_patch(g, t, 2, vectors); break;
    case 3: multiply_patch(g, t, 3, vectors); break;
    case 4: multiply_patch(g, t, 4, vectors); break;
    case 5: multiply_patch(g, t, 5, vectors); break;
    case 6: multiply_patch(g, t, 6, vectors); break;
    case 7: multiply_patch(g, t, 7, vectors); break;
    default: multiply_patch(g, t, 8, vectors);
    }
}

// All rows, for `panels` panels of one width from `first` on. The last two patches share what rows
// are left, because a patch of very few has too few sums to hide a multiply-add's latency.
INLINE void multiply_panels(const struct gemm *g, struct patch first, ptrdiff_t panels, int vectors) {
    for (ptrdiff_t rows; first.row < g->rows; first.row += rows) {
        ptrdiff_t left = g->rows - first.row;
        rows = left >= 2 * SUM_ROWS ? SUM_ROWS : left > SUM_ROWS ? (left + 1) / 2 : left;
        struct patch t = first;
        for (ptrdiff_t i = 0; i < panels; i++, t.column += PANEL, t.b += g->panel_stride)
            multiply_rows(g, t, rows, vectors);
    }
}

NOINLINE void packed_panels(const struct gemm *g, ptrdiff_t first, ptrdiff_t panels) {
    struct patch t = {0, first * PANEL, LANES, PANEL, g->b + first * g->panel_stride};
    multiply_panels(g, t, panels, PANEL_VECTORS);
}

// One function for each width, because GCC allocates registers badly in a larger one.
NOINLINE void one_vector(const struct gemm *g, struct patch t) { multiply_panels(g, t, 1, 1); }
NOINLINE void two_vectors(const struct gemm *g, struct patch t) { multiply_panels(g, t, 1, 2); }
NOINLINE void three_vectors(const struct gemm *g, struct patch t) { multiply_panels(g, t, 1, 3); }
NOINLINE void four_vectors(const struct gemm *g, struct patch t) { multiply_panels(g, t, 1, 4); }

// A panel that may be narrow or strided.
static void any_panel(const struct gemm *g, ptrdiff_t panel) {
    ptrdiff_t columns = min(PANEL, g->columns - panel * PANEL);
    struct patch t = {0, panel * PANEL, (columns - 1) % LANES + 1, g->b_stride,
                      g->b + panel * g->panel_stride};
    if (columns <= LANES)
        one_vector(g, t);
    else if (columns <= 2 * LANES)
        two_vectors(g, t);
    else if (columns <= 3 * LANES)
        three_vectors(g, t);
    else
        four_vectors(g, t);
}

static void multiply_all(const struct gemm *g) {
    ptrdiff_t packed = g->b_stride == PANEL ? g->columns / PANEL : 0, group = 1;
    if (packed > 1)
        group = max(1, RESIDENT_B_ELEMENTS / PANEL / (g->run_count * g->run_length));
    for (ptrdiff_t first = 0; first < packed; first += group)
        packed_panels(g, first, min(group, packed - first));
    for (ptrdiff_t panel = packed; panel * PANEL < g->columns; panel++)
        any_panel(g, panel);
}

// Totals are elements here, so the carry is just another addend or C.
void gemm(const struct gemm *g) {
    assert(g->run_count >= 1 && g->run_length >= 1 && (g->carry || !(g->resumes || g->pauses)));
    if (!g->resumes && !g->pauses)
        return multiply_all(g);
    struct gemm pass = *g;
    if (g->resumes)
        pass.addend = g->carry, pass.addend_rows = g->carry_rows, pass.bias = NULL;
    if (g->pauses)
        pass.c = g->carry, pass.c_rows = g->carry_rows, pass.clamp.applies = false;
    multiply_all(&pass);
}
