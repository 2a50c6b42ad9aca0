// Any pointwise function of an int8 value is a table of 256 bytes: the job's slopes.
#include "kernels/epilogue.h"

#ifdef LOOKS_UP_QUADS

enum { BATCH = 4 };

// BATCH quads, each `apart` after the last. They may be one and the same.
INLINE void look_up_batch(const lookup *table, element *p, ptrdiff_t apart) {
    quad x[BATCH];
    UNROLL
    for (int i = 0; i < BATCH; i++)
        x[i] = quad_load(p + i * apart);
    quads_look_up(table, x, BATCH);
    UNROLL
    for (int i = 0; i < BATCH; i++)
        quad_store(p + i * apart, x[i]);
}

// Returns the columns that it has done. Those that fill no batch along a row are batched down the rows.
static ptrdiff_t look_up_quads(const uint8_t *table, const struct results r) {
    const lookup held = lookup_load(table);
    ptrdiff_t columns = r.columns & -QUAD_BYTES, whole = r.columns & -(BATCH * QUAD_BYTES);
    for (ptrdiff_t row = 0; row < r.rows && whole > 0; row++)
        for (ptrdiff_t column = 0; column < whole; column += BATCH * QUAD_BYTES)
            look_up_batch(&held, r.data + row * r.stride + column, QUAD_BYTES);
    for (ptrdiff_t column = whole; column < columns; column += QUAD_BYTES)
        for (ptrdiff_t row = 0, down; row < r.rows; row += down ? BATCH : 1) {
            down = row + BATCH <= r.rows;
            look_up_batch(&held, r.data + row * r.stride + column, down * r.stride);
        }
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
