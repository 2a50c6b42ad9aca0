// Cuts a product into patches, for the element type's micro-kernel.
#include "gemm.h"

#if FLOATING
#include "floats/patch.h"
#else
#include "int8/patch.h"
#endif

// Panels are taken in groups of this size, which stay in L1 while A's rows pass.
enum { RESIDENT_B_ELEMENTS = L1_BYTES / 2 / SIZE };

// A walk over some panels of one width, a row of patches at a time.
struct walk {
    ptrdiff_t first, end, last_lanes, row, panel;
};

INLINE struct patch start_patch(const struct gemm *g, ptrdiff_t row, ptrdiff_t panel, ptrdiff_t last_lanes,
                                ptrdiff_t b_stride) {
    if (FLOATING && g->upcoming && row == 0)
        prefetch_upcoming(g, panel);
    return (struct patch){row,
                          panel * PANEL,
                          last_lanes,
                          b_stride,
                          g->a + (FLOATING ? panel * g->a_panel_stride : 0),
                          g->b + panel * g->panel_stride};
}

// Takes the patches of this height that follow each other. The walk stays in memory, since the in-order
// loops need most of the integer registers too.
__attribute__((unused)) INLINE void walk_on(const struct gemm *g, struct walk *w, enum core core, int rows,
                                            int vectors) {
    do {
        multiply_patch(g, start_patch(g, w->row, w->panel, LANES, g->b_stride), core, rows, vectors);
        keep_order();
        if (++w->panel == w->end)
            w->panel = w->first, w->row += rows;
    } while (w->panel != w->first || patch_rows(g->rows - w->row) == rows);
}

#define SPECIALISE(core, rows, vectors)                                                                      \
    NOINLINE void patches_##core##_##rows##vectors(const struct gemm *g, struct walk *w) {                   \
        walk_on(g, w, core, rows, vectors);                                                                  \
    }
IN_ORDER_PATCHES(SPECIALISE)

#define WALK_IF_IT_SUITS(its_core, its_rows, its_vectors)                                                    \
    if (core == its_core && vectors == its_vectors && patch_rows(g->rows - w.row) == its_rows)               \
        patches_##its_core##_##its_rows##its_vectors(g, &w);

INLINE void multiply_if_it_fits(const struct gemm *g, struct patch t, int rows, int vectors) {
    if (rows > SUM_ROWS || vectors > PANEL_VECTORS)
        __builtin_unreachable();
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

INLINE void finish_walk(const struct gemm *g, struct walk w, ptrdiff_t last_lanes, ptrdiff_t b_stride,
                        int vectors) {
    for (ptrdiff_t rows; w.row < g->rows; w.row += rows) {
        rows = patch_rows(g->rows - w.row);
        for (ptrdiff_t panel = w.first; panel != w.end; panel++)
            multiply_rows(g, start_patch(g, w.row, panel, last_lanes, b_stride), rows, vectors);
    }
}

// One function for each width, because GCC allocates registers badly in a larger one.
#define OF_WIDTH(name, vectors)                                                                              \
    NOINLINE void name(const struct gemm *g, const struct walk *w) {                                         \
        finish_walk(g, *w, w->last_lanes, g->b_stride, vectors);                                             \
    }
OF_WIDTH(one_vector, 1)
OF_WIDTH(two_vectors, 2)
OF_WIDTH(three_vectors, 3)
OF_WIDTH(four_vectors, 4)
NOINLINE void packed_panels(const struct gemm *g, const struct walk *w) {
    finish_walk(g, *w, LANES, PANEL, PANEL_VECTORS);
}

// The core in use takes the rows that it has loops of its own for.
INLINE void multiply_panels(const struct gemm *g, ptrdiff_t first, ptrdiff_t end, size_t columns) {
    struct walk w = {first, end, (columns - 1) % LANES + 1, 0, first};
    const ptrdiff_t vectors = (columns + LANES - 1) / LANES;
    const enum core core = core_in_use();
    if (core != OUT_OF_ORDER && w.last_lanes == LANES) {
        IN_ORDER_PATCHES(WALK_IF_IT_SUITS)
    }
    if (w.row == g->rows)
        return;
    if (columns == PANEL && g->b_stride == PANEL)
        packed_panels(g, &w);
    else
        (vectors == 1   ? one_vector
         : vectors == 2 ? two_vectors
         : vectors == 3 ? three_vectors
                        : four_vectors)(g, &w);
}

static void multiply_all(const struct gemm *g) {
    const ptrdiff_t whole = (size_t)g->columns / PANEL, rest = (size_t)g->columns % PANEL;
    const ptrdiff_t depth = g->run_count * g->run_length, resident = RESIDENT_B_ELEMENTS / PANEL;
    const ptrdiff_t group = whole * depth <= resident ? whole : max(1, resident / depth);
    for (ptrdiff_t first = 0; first < whole; first += group)
        multiply_panels(g, first, min(first + group, whole), PANEL);
    if (rest)
        multiply_panels(g, whole, whole + 1, rest);
}

void gemm(const struct gemm *g) {
    assert(FLOATING || !(g->upcoming || g->a_panel_stride));
    assert(g->run_count >= 1 && g->run_length >= 1 &&
           (g->carry || !(SIZE == 2 ? g->resumes && g->pauses : g->resumes || g->pauses)));
    run_pass(g, multiply_all);
}
