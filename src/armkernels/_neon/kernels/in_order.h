// The micro-kernel's loop for in-order cores, where a 128-bit load holds the products up for two cycles.
// Each vector is refilled as soon as it is spent, in halves that travel beside the products:
//   Cortex-A55   any one 64-bit load or insert is free after each product
//   Cortex-A53   only an integer load is. A product takes NEON again four cycles later, so vector loads and
//                inserts fit only into a gap after every third product, two at a time
// The includer supplies `sums`, and `add_product` for one lane of a row's factors.
#pragma once

#include "gemm.h"

#if defined(LOADS_HALVES) && defined(add_product)

enum { STEPS = QUAD_BYTES / sizeof(lane), HALF = 8 / SIZE, COLUMN = QUAD_BYTES / SIZE };
enum { COLUMN_SLOTS = 3 }; // a column's first products carry the refill of another, and the rest the factors'

// What is on its way. The rows' factors are refilled a half at a time, while the other half is in use.
struct refills {
    quad factors[SUM_ROWS], columns[PANEL_VECTORS];
    uint64_t factor_halves[SUM_ROWS], column_half, earlier_half;
    const element *b;
    int loaded, waiting; // how many rows' halves have been loaded; and a bit for each that is not inserted
};

INLINE void load_factors(struct refills *f, const element *const a[], ptrdiff_t byte) {
    f->factor_halves[f->loaded] = half_load((const char *)a[f->loaded] + byte);
    f->waiting |= 1 << f->loaded++;
}

// One of those `ready`. The next product's row must wait, or it would stall.
INLINE bool insert_factors(struct refills *f, int ready, bool high) {
    if (!(ready &= f->waiting))
        return false;
    int r = __builtin_ctz(ready);
    f->factors[r] = quad_insert(f->factors[r], f->factor_halves[r], high);
    f->waiting ^= 1 << r;
    return true;
}

// What travels beside the nth product of a turn. Each column's products refill the column before, from B's
// row `b`, which moves on by `stride` bytes after the first column.
INLINE void travel(struct refills *f, enum core core, const element *const a[], ptrdiff_t byte,
                   ptrdiff_t stride, int n, bool high, int rows, int vectors) {
    const int r = n % rows, v = n / rows % vectors, ready = f->waiting & ~(1 << (r + 1) % rows);
    const int spent = (v + vectors - 1) % vectors, earlier = (v + vectors - 2) % vectors;
    const element *column = f->b + spent * COLUMN;
    if (r == 0)
        f->earlier_half = f->column_half, f->column_half = half_load(column + HALF);
    else if (core == CORTEX_A55 && r == 1)
        f->columns[spent] = quad_load_low(f->columns[spent], column);
    else if (core == CORTEX_A55 && r == 2)
        f->columns[spent] = quad_insert(f->columns[spent], f->column_half, true);
    else if (r < rows - 1 || v > 1) {
        bool may_load = f->loaded < rows && __builtin_popcount(f->waiting) < 2; // registers are few
        if (may_load && (core == CORTEX_A53 || !ready || f->loaded - 1 == __builtin_ctz(ready)))
            load_factors(f, a, byte);
        else if (core == CORTEX_A55)
            insert_factors(f, ready, high);
    }
    const bool is_gap = core == CORTEX_A53 && n % 3 == 2, is_needed = is_gap && r < COLUMN_SLOTS;
    if (r == rows - 1 && v == 0 && !is_needed)
        f->b = (const element *)add_here((uintptr_t)f->b, stride);
    if (r == rows - 1 && v == 1)
        prefetch_here(f->b + PREFETCH_ELEMENTS);

    if (is_gap) {
        if (r < COLUMN_SLOTS) {
            f->columns[spent] = quad_load_low(f->columns[spent], column);
            f->columns[earlier] = quad_insert(f->columns[earlier], f->earlier_half, true);
            if (r == rows - 1 && v == 0)
                f->b = (const element *)add_here((uintptr_t)f->b, stride);
        } else if (insert_factors(f, ready, high)) {
            insert_factors(f, ready, high);
        } else { // a product here would close the next gap
            idle_for_a_cycle();
        }
    }
}

// Takes the depth from k to end, which are whole quads apart. Returns B's next row.
INLINE const element *multiply_in_order(enum core core, sums sum, const element *const a[], ptrdiff_t k,
                                        ptrdiff_t end, const element *b, ptrdiff_t stride, int rows,
                                        int vectors) {
    struct refills f = {.b = b};
    UNROLL
    for (int r = 0; r < rows; r++)
        f.factors[r] = quad_load(a[r] + k);
    UNROLL
    for (int v = 0; v < vectors; v++)
        f.columns[v] = quad_load(b + v * COLUMN);
    f.column_half = half_load(b + (vectors - 2) * COLUMN + HALF);
    ptrdiff_t byte = k * SIZE + HALF * SIZE, last = end * SIZE - HALF * SIZE;
    ptrdiff_t onward; // the last turn refills from where it is, so that nothing beyond the end is read
    do {
        onward = byte != last ? HALF * SIZE : 0;
        const ptrdiff_t last_stride = byte != last ? stride * SIZE : 0;
        UNROLL
        for (int i = 0; i < STEPS; i++) {
            const bool high = i < STEPS / 2;
            if (i % (STEPS / 2) == 0)
                f.loaded = f.waiting = 0;
            UNROLL
            for (int j = 0; j < vectors * rows; j++) {
                add_product(&sum[j % rows][j / rows], f.columns[j / rows], f.factors[j % rows], i);
                travel(&f, core, a, byte, i < STEPS - 1 ? stride * SIZE : last_stride, i * vectors * rows + j,
                       high, rows, vectors);
            }
            if ((i + 1) % (STEPS / 2) == 0) {
                UNROLL
                for (int r = 0; r < rows; r++)
                    if (f.loaded < rows)
                        load_factors(&f, a, byte);
                UNROLL
                for (int r = 0; r < rows; r++)
                    insert_factors(&f, -1, high);
                byte = add_here(byte, onward);
            }
        }
    } while (onward);
    return f.b + stride;
}

// The patches that have such a loop, tallest first: smaller ones have too few products to hide their loads.
// Only the A55 has float16 and `sdot`.
#define OF_EACH_HEIGHT(X, core, vectors) X(core, 5, vectors) X(core, 4, vectors) X(core, 3, vectors)
#define ON_THE_A55(X) OF_EACH_HEIGHT(X, CORTEX_A55, 4) X(CORTEX_A55, 5, 3) X(CORTEX_A55, 5, 2)
#ifdef ELEMENT_float32
#define IN_ORDER_PATCHES(X) ON_THE_A55(X) OF_EACH_HEIGHT(X, CORTEX_A53, 4)
#else
#define IN_ORDER_PATCHES(X) ON_THE_A55(X)
#endif

#else
#define IN_ORDER_PATCHES(X)
#define multiply_in_order(core, sum, a, k, end, b, ...) b
#endif
