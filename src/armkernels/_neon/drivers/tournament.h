// Gives up a row's scores best first, and costs little more than one sweep if few are wanted. Each level
// holds the larger of each pair of keys in the level below. A key of 0 is no score.
#pragma once

#include "drivers.h"

enum { MAX_LEVELS = 32, WORST_KEY = 1 };

struct tournament {
    uint32_t *levels[MAX_LEVELS];
    int top;
};

INLINE int64_t tournament_bytes(ptrdiff_t count) {
    return 2 * ((int64_t)count + MAX_LEVELS) * sizeof(uint32_t);
}

// Keys are ordered as the numbers are, and both zeros have the same one.
INLINE uint32_t key_of(uint32_t bits, uint32_t key_of_nan) {
    const uint32_t sign = 1u << 31, infinity = 0x7f800000, size = bits & ~sign;
    return size > infinity ? key_of_nan : bits & sign ? sign - size : sign + size;
}

INLINE uint32_t winner(const uint32_t *keys, ptrdiff_t pair) {
    return keys[2 * pair] > keys[2 * pair + 1] ? keys[2 * pair] : keys[2 * pair + 1];
}

// The keys start an array of `tournament_bytes`.
INLINE void tournament_start(struct tournament *t, uint32_t *keys, ptrdiff_t count) {
    for (t->top = 0, t->levels[0] = keys; count > 1; keys += 2 * count, t->levels[++t->top] = keys) {
        keys[count] = 0, count = (count + 1) / 2;
        uint32_t *restrict winners = keys + 2 * count;
        for (ptrdiff_t i = 0; i < count; i++)
            winners[i] = winner(keys, i);
    }
}

INLINE uint32_t best_key(const struct tournament *t) { return *t->levels[t->top]; }

// The place of the best key, or of the first such.
INLINE ptrdiff_t take_best(struct tournament *t) {
    ptrdiff_t place = 0;
    uint32_t key = best_key(t);
    for (int level = t->top - 1; level >= 0; level--)
        place = 2 * place + (t->levels[level][2 * place] != key);
    t->levels[0][place] = key = 0;
    for (ptrdiff_t level = 0, i = place; level < t->top; i /= 2) {
        uint32_t rival = t->levels[level][i ^ 1];
        t->levels[++level][i / 2] = key = rival > key ? rival : key;
    }
    return place;
}
