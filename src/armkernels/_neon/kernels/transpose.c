// Vector loops here end with a step that overlaps the one before, so they need no scalar tail.
#include "transpose.h"

#include "bytes.h"

// Half of the registers hold data at once: on aarch64, a whole cache line of each of four rows.
enum { HELD_QUADS = REGISTERS / 2, MAX_RUN = HELD_QUADS / 4 };

// Stores `run` quads in each of `rows` rows, one row after another.
INLINE void store_runs(uint8_t *to, ptrdiff_t stride, quad quads[][QUAD_BYTES], int rows, int run) {
    UNROLL
    for (int row = 0; row < rows; row++, to = step_bytes(to, stride)) {
        UNROLL
        for (int i = 0; i < run; i++)
            quad_store(to + i * QUAD_BYTES, quads[i][row]);
    }
}

// Moves `run` squares that lie one below the other.
INLINE void move_squares(const struct transposition *t, ptrdiff_t row, ptrdiff_t column, int run, int size) {
    const int n = QUAD_BYTES / size;
    const uint8_t *from = t->from + row * t->from_stride + column * size;
    quad squares[MAX_RUN][QUAD_BYTES];
    UNROLL
    for (int s = 0; s < run; s++) {
        UNROLL
        for (int i = 0; i < n; i++, from = step_bytes(from, t->from_stride))
            squares[s][i] = quad_load(from);
        quads_transpose(squares[s], size);
    }
    store_runs(t->to + column * t->to_stride + row * size, t->to_stride, squares, n, run);
}

// The inner loop runs along the target's rows, so that its lines are written in sequence.
INLINE void by_squares(struct transposition t, int size) {
    const int n = QUAD_BYTES / size, run = max(1, min(MAX_RUN, HELD_QUADS / n));
    for (ptrdiff_t next = 0; next < t.columns; next += n) {
        ptrdiff_t column = min(next, t.columns - n), row = 0;
        for (; run > 1 && row + run * n <= t.rows; row += run * n)
            move_squares(&t, row, column, run, size);
        for (; row < t.rows; row += n)
            move_squares(&t, min(row, t.rows - n), column, 1, size);
    }
}

INLINE void split_run(const struct transposition *t, ptrdiff_t at, int run, int ways, int size) {
    quad streams[MAX_RUN][QUAD_BYTES];
    UNROLL
    for (int i = 0; i < run; i++)
        quads_split(streams[i], t->from + (at + i * QUAD_BYTES) * ways, ways, size);
    uint8_t *to = t->to + at;
    UNROLL
    for (int way = 0; way < ways; way++, to = step_bytes(to, t->to_stride)) {
        UNROLL
        for (int i = 0; i < run; i++)
            if (way < t->columns)
                quad_store(to + i * QUAD_BYTES, streams[i][way]);
    }
}

// The last streams may be unwanted, as a fourth channel is. The last row may then lack them.
INLINE void split(struct transposition t, int ways, int size) {
    if (t.columns < ways) {
        t.rows--;
        for (ptrdiff_t i = 0; i < t.columns; i++)
            memcpy(t.to + i * t.to_stride + t.rows * size, t.from + t.rows * t.from_stride + i * size, size);
    }
    ptrdiff_t at = 0, bytes = t.rows * size;
    for (; at + MAX_RUN * QUAD_BYTES <= bytes; at += MAX_RUN * QUAD_BYTES)
        split_run(&t, at, MAX_RUN, ways, size);
    for (; at < bytes; at += QUAD_BYTES)
        split_run(&t, min(at, bytes - QUAD_BYTES), 1, ways, size);
}

INLINE void merge_run(const struct transposition *t, ptrdiff_t at, int run, int ways, int size) {
    UNROLL
    for (int i = 0; i < run; i++, at += QUAD_BYTES) {
        quad streams[4];
        UNROLL
        for (int way = 0; way < ways; way++)
            streams[way] = quad_load(t->from + way * t->from_stride + at);
        quads_merge(t->to + at * ways, streams, ways, size);
    }
}

INLINE void merge(struct transposition t, int ways, int size) {
    ptrdiff_t at = 0, bytes = t.columns * size;
    for (; at + MAX_RUN * QUAD_BYTES <= bytes; at += MAX_RUN * QUAD_BYTES)
        merge_run(&t, at, MAX_RUN, ways, size);
    for (; at < bytes; at += QUAD_BYTES)
        merge_run(&t, min(at, bytes - QUAD_BYTES), 1, ways, size);
}

// Returns false unless one side is `ways` interleaved streams, each at least a quad long.
INLINE bool by_streams(struct transposition t, int ways, int size) {
    if (t.columns <= ways && t.from_stride == ways * size &&
        (t.rows - (t.columns < ways)) * size >= QUAD_BYTES)
        split(t, ways, size);
    else if (t.rows == ways && t.to_stride == ways * size && t.columns * size >= QUAD_BYTES)
        merge(t, ways, size);
    else
        return false;
    return true;
}

INLINE void copy_strided(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride,
                         ptrdiff_t count, ptrdiff_t size) {
    ptrdiff_t i = 0;
    for (; __builtin_constant_p(size) && i + 8 <= count; i += 8) {
        UNROLL
        for (int j = 0; j < 8; j++, from = step_bytes(from, from_stride))
            copy_bytes(to + (i + j) * to_stride, from, size);
    }
    for (; i < count; i++, from += from_stride)
        copy_bytes(to + i * to_stride, from, size);
}

INLINE void by_elements(struct transposition t, ptrdiff_t size) {
    if (t.rows < 4) // too few for an inner loop
        for (ptrdiff_t row = 0; row < t.rows; row++)
            copy_strided(t.to + row * size, t.to_stride, t.from + row * t.from_stride, size, t.columns, size);
    else
        for (ptrdiff_t column = 0; column < t.columns; column++)
            copy_strided(t.to + column * t.to_stride, size, t.from + column * size, t.from_stride, t.rows,
                         size);
}

INLINE void by_vectors(struct transposition t, int size) {
    bool narrow = (size == 1 || size == 4 || size == SIZE) && min(t.rows, t.columns) <= 4;
    if (narrow && (by_streams(t, 2, size) || by_streams(t, 3, size) || by_streams(t, 4, size)))
        return;
    if (min(t.rows, t.columns) * size >= QUAD_BYTES)
        by_squares(t, size);
    else
        by_elements(t, size);
}

// One function for each size, in which GCC has registers enough.
NOINLINE void of_1_byte(const struct transposition *t) { by_vectors(*t, 1); }
NOINLINE void of_2_bytes(const struct transposition *t) { by_vectors(*t, 2); }
NOINLINE void of_4_bytes(const struct transposition *t) { by_vectors(*t, 4); }
NOINLINE void of_8_bytes(const struct transposition *t) { by_vectors(*t, 8); }

void transpose_block(const struct transposition *t, ptrdiff_t element_size) {
#ifndef ELEMENT_float32 // its build moves every dtype, and the others only their own
    assert(element_size == SIZE);
    element_size = SIZE;
#endif
    switch (element_size) {
    case 1: of_1_byte(t); break;
    case 2: of_2_bytes(t); break;
    case 3: by_elements(*t, 3); break; // RGB pixels
    case 4: of_4_bytes(t); break;
    case 8: of_8_bytes(t); break;
    case 16: by_elements(*t, 16); break;
    default: by_elements(*t, element_size);
    }
}

#ifdef ELEMENT_float32
INLINE void copy_rows(struct runs r, ptrdiff_t bytes) {
    for (; r.rows > 0; r.rows--, r.to += r.to_row, r.from += r.from_row)
        copy_strided(r.to, r.to_column, r.from, r.from_column, r.columns, bytes);
}

void copy_runs(const struct runs *r, ptrdiff_t bytes) {
    if (bytes == 1 && r->to_column == 1 && 2 <= r->from_column &&
        r->from_column <= 4) { // one stream of several
        for (ptrdiff_t i = 0; i < r->rows; i++)
            of_1_byte(&(struct transposition){r->to + i * r->to_row, r->from + i * r->from_row, 0,
                                              r->from_column, r->columns, 1});
        return;
    }
    switch (bytes) {
    case 1: copy_rows(*r, 1); break;
    case 2: copy_rows(*r, 2); break;
    case 3: copy_rows(*r, 3); break;
    case 4: copy_rows(*r, 4); break;
    case 8: copy_rows(*r, 8); break;
    default: copy_rows(*r, bytes);
    }
}
#endif
