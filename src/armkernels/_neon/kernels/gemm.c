// Cuts a product into patches, for the element type's micro-kernel.
#include "gemm.h"

#if FLOATING
#include "floats/patch.h"
#else
#include "int8/patch.h"
#endif

// Panels are taken in groups of this size, which stay in L1 while A's rows pass.
enum { RESIDENT_B_ELEMENTS = L1_BYTES / 2 / SIZE };

// A function each, since these loops need most of the integer registers too.
#define SPECIALISE(core, rows, vectors)                                                                      \
    NOINLINE void patch_##core##_##rows##vectors(const struct gemm *g, const struct patch *t) {              \
        multiply_patch(g, *t, core, rows, vectors);                                                          \
    }
IN_ORDER_PATCHES(SPECIALISE)

#define CALL_IF_IT_SUITS(its_core, its_rows, its_vectors)                                                    \
    if (rows == its_rows && vectors == its_vectors && t.core == its_core) {                                  \
        struct patch copy = t;                                                                               \
        return patch_##its_core##_##its_rows##its_vectors(g, &copy);                                         \
    }

INLINE void multiply_if_it_fits(const struct gemm *g, struct patch t, int rows, int vectors) {
    if (rows > SUM_ROWS || vectors > PANEL_VECTORS)
        __builtin_unreachable();
    IN_ORDER_PATCHES(CALL_IF_IT_SUITS)
    multiply_patch(g, t, OUT_OF_ORDER, rows, vectors);
}

INLINE void multiply_rows(const struct gemm *g, struct patch t, ptrdiff_t rows, int vectors) {
    switch (rows) {
    case 1: multiply_if_it_fits(g, t, 1, vectors); break;
    case 2: multiply_if_it_fits(g, t, 2, vectors); break;
    case 3: multiply_if_it_fits(g, t, 3, vectors); break;
    case 4: multiply_if_it_fits(g, t, 4, vectors); break;
    case 5: multiply_if_it_fits(g, t, 5, vectors); break;
    case 6: multiply_if_it_fits(g, t, 6, vectors); break;
    case 7: multiply_if_it_fits(g, t, 7, vectors); break;
    default: multiply_if_it_fits(g, t, 8, vectors);
    }
}

// All rows, for `panels` panels of one width from `first` on.
INLINE void multiply_panels(const struct gemm *g, struct patch first, ptrdiff_t panels, int vectors) {
    for (ptrdiff_t rows; first.row < g->rows; first.row += rows) {
        rows = patch_rows(g->rows - first.row);
        struct patch t = first;
        for (ptrdiff_t i = 0; i < panels; i++, t.column += PANEL, t.b += g->panel_stride)
            multiply_rows(g, t, rows, vectors);
    }
}

NOINLINE void packed_panels(const struct gemm *g, ptrdiff_t first, ptrdiff_t panels) {
    struct patch t = {0, first * PANEL, LANES, PANEL, g->b + first * g->panel_stride, core_in_use()};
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
    struct patch t = {0,
                      panel * PANEL,
                      (columns - 1) % LANES + 1,
                      g->b_stride,
                      g->b + panel * g->panel_stride,
                      core_in_use()};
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

void gemm(const struct gemm *g) {
    assert(g->run_count >= 1 && g->run_length >= 1 && (g->carry || !(g->resumes || g->pauses)));
    run_pass(g, multiply_all);
}
