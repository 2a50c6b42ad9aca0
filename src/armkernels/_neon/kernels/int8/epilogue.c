// Any pointwise function of an int8 value is a table of 256 bytes: the job's slopes.
#include "kernels/epilogue.h"

void finish_results(const struct job *job, const struct results *results) {
    assert(job->epilogue.curve == LOOKUP && !results->residual);
    const struct results r = *results;
    const uint8_t *table = job->operands[TABLE];
#ifdef LOOKS_UP_QUADS
    const lookup held = lookup_load(table);
#endif
    for (ptrdiff_t row = 0; row < r.rows; row++) {
        uint8_t *p = (uint8_t *)r.data + row * r.stride;
        ptrdiff_t i = 0;
#ifdef LOOKS_UP_QUADS
        for (; i + QUAD_BYTES <= r.columns; i += QUAD_BYTES)
            quad_store(p + i, quad_look_up(&held, quad_load(p + i)));
#endif
        for (; i + 4 <= r.columns; i += 4) { // loads before stores, which might alias them
            uint8_t found[4] = {table[p[i]], table[p[i + 1]], table[p[i + 2]], table[p[i + 3]]};
            p[i] = found[0], p[i + 1] = found[1], p[i + 2] = found[2], p[i + 3] = found[3];
        }
        for (; i < r.columns; i++)
            p[i] = table[p[i]];
    }
}
