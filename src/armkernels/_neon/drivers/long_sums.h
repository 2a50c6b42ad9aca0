// A float32 sum drifts as it outgrows its terms. So between the passes of a deep one, the carry is emptied
// into doubles now and then, and filled from them again for the last pass.
#pragma once

#include "drivers.h"

enum { SHORT_SUM_TERMS = 1024 }; // like-signed ones drift by 2e-5 at most

struct long_sums {
    total *carry;
    double *totals;         // NULL where the sums are short
    ptrdiff_t count, terms; // the terms are those in the carry
    bool has_totals;
};

// The scratch, in elements, for `count` sums of `depth` terms. float16 is far coarser than its carry's
// drift.
INLINE int64_t long_sums_size(int64_t count, int64_t depth) {
    return SIZE == sizeof(float) && depth > 2 * SHORT_SUM_TERMS ? ROOM_FOR(count, double) : 0;
}

INLINE struct long_sums long_sums_in(void *scratch, void *carry, ptrdiff_t count, int64_t depth) {
    return (struct long_sums){
        .carry = carry, .totals = long_sums_size(1, depth) ? scratch : NULL, .count = count};
}

// Before each pass, which will add `terms` terms to every sum.
INLINE void long_sums_settle(struct long_sums *s, ptrdiff_t terms, bool is_last) {
    if (SIZE != sizeof(float) || !s->totals)
        return;
    if (is_last ? s->has_totals : s->terms >= SHORT_SUM_TERMS) {
        if (!s->has_totals)
            memset(s->totals, 0, s->count * sizeof *s->totals);
        for (ptrdiff_t i = 0; i < s->count; i++) {
            s->totals[i] += s->carry[i];
            s->carry[i] = is_last ? (total)s->totals[i] : 0;
        }
        s->terms = 0, s->has_totals = true;
    }
    s->terms += terms;
}
