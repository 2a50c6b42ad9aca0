// Any pointwise function of an int8 value is a table of 256 bytes: the job's slopes.
#include "kernels/epilogue.h"

#ifdef LOOKS_UP_QUADS

INLINE void look_up_rows(const lookup *table, element *row, ptrdiff_t stride, ptrdiff_t columns, int rows) {
    for (element *p = row; p != row + columns; p += QUAD_BYTES) {
        quad x[4];
        UNROLL
        for (int i = 0; i < rows; i++)
            x[i] = quad_load(p + i * stride);
        quads_look_up(table, x, rows);
        UNROLL
        for (int i = 0; i < rows; i++)
            quad_store(p + i * stride, x[i]);
    }
}

// Returns the columns that it has done.
static ptrdiff_t look_up_quads(const uint8_t *table, const struct results r) {
    const lookup held = lookup_load(table);
    ptrdiff_t row = 0, columns = r.columns & -QUAD_BYTES;
    for (; row + 4 <= r.rows; row += 4)
        look_up_rows(&held, r.data + row * r.stride, r.stride, columns, 4);
    for (; row < r.rows; row++)
        look_up_rows(&held, r.data + row * r.stride, r.stride, columns, 1);
    return columns;
}

#else
#define look_up_quads(...) 0
#endif

void finish_results(const struct job *job, const struct results *results) {
    assert(job->epilogue.curve == LOOKUP && !results->residual);
    const struct results r = *results;
    const uint8_t *table = job->operands[TABLE];
    const ptrdiff_t done = look_up_quads(table, r);
    for (ptrdiff_t row = 0; row < r.rows && done < r.columns; row++) {
        uint8_t *p = (uint8_t *)r.data + row * r.stride;
        ptrdiff_t i = done;
        for (; i + 4 <= r.columns; i += 4) { // loads before stores, which might alias them
            uint8_t found[4] = {table[p[i]], table[p[i + 1]], table[p[i + 2]], table[p[i + 3]]};
            p[i] = found[0], p[i + 1] = found[1], p[i + 2] = found[2], p[i + 3] = found[3];
        }
        for (; i < r.columns; i++)
            p[i] = table[p[i]];
    }
}
