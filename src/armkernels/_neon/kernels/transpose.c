// Vector loops here end with a step that overlaps the one before, so they need no scalar tail.
#include "transpose.h"

#include "bytes.h"

// Transposes a square of n quads, each of n elements: 4x4 for floats. Zipping the first half of
// the rows with the second rotates the bits of an element's index by one, so log2(n) rounds swap
// its row and column.
INLINE void transpose_square(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride,
                             int size) {
    const int n = QUAD_BYTES / size;
    quad rows[QUAD_BYTES], zipped[QUAD_BYTES];
    UNROLL
    for (int i = 0; i < n; i++)
        rows[i] = quad_load(from + i * from_stride);
    UNROLL
    for (int round = 0; round < __builtin_ctz(n); round++) {
        UNROLL
        for (int i = 0; i < n / 2; i++)
            quad_zip(zipped + 2 * i, rows[i], rows[i + n / 2], size);
        UNROLL
        for (int i = 0; i < n; i++)
            rows[i] = zipped[i];
    }
    UNROLL
    for (int i = 0; i < n; i++)
        quad_store(to + i * to_stride, rows[i]);
}

// The inner loop runs along the target's rows, so that its lines are written in sequence.
INLINE void by_squares(struct transposition t, int size) {
    const int n = QUAD_BYTES / size;
    for (ptrdiff_t next = 0; next < t.columns; next += n) {
        ptrdiff_t column = min(next, t.columns - n), row = 0;
        uint8_t *to = t.to + column * t.to_stride;
        const uint8_t *from = t.from + column * size;
        for (; row < t.rows - n; row += n)
            transpose_square(to + row * size, t.to_stride, from + row * t.from_stride, t.from_stride, size);
        row = t.rows - n;
        transpose_square(to + row * size, t.to_stride, from + row * t.from_stride, t.from_stride, size);
    }
}

INLINE void split(struct transposition t, int ways, int size) {
    for (ptrdiff_t next = 0, bytes = t.rows * size; next < bytes; next += QUAD_BYTES) {
        ptrdiff_t at = min(next, bytes - QUAD_BYTES);
        quad streams[4];
        quads_split(streams, t.from + at * ways, ways, size);
        UNROLL
        for (int i = 0; i < ways; i++)
            quad_store(t.to + i * t.to_stride + at, streams[i]);
    }
}

INLINE void merge(struct transposition t, int ways, int size) {
    for (ptrdiff_t next = 0, bytes = t.columns * size; next < bytes; next += QUAD_BYTES) {
        ptrdiff_t at = min(next, bytes - QUAD_BYTES);
        quad streams[4];
        UNROLL
        for (int i = 0; i < ways; i++)
            streams[i] = quad_load(t.from + i * t.from_stride + at);
        quads_merge(t.to + at * ways, streams, ways, size);
    }
}

// Returns false unless one side is `ways` interleaved streams, each at least a quad long.
INLINE bool by_streams(struct transposition t, int ways, int size) {
    if (t.columns == ways && t.from_stride == ways * size && t.rows * size >= QUAD_BYTES)
        split(t, ways, size);
    else if (t.rows == ways && t.to_stride == ways * size && t.columns * size >= QUAD_BYTES)
        merge(t, ways, size);
    else
        return false;
    return true;
}

INLINE void by_elements(struct transposition t, ptrdiff_t size) {
    if (t.rows < 4) { // too few for an inner loop
        for (ptrdiff_t row = 0; row < t.rows; row++)
            for (ptrdiff_t column = 0; column < t.columns; column++)
                copy_bytes(t.to + column * t.to_stride + row * size,
                           t.from + row * t.from_stride + column * size, size);
        return;
    }
    for (ptrdiff_t column = 0; column < t.columns; column++)
        for (ptrdiff_t row = 0; row < t.rows; row++)
            copy_bytes(t.to + column * t.to_stride + row * size, t.from + row * t.from_stride + column * size,
                       size);
}

INLINE void by_vectors(struct transposition t, int size) {
    bool narrow = (size == 1 || size == 4) && min(t.rows, t.columns) <= 4;
    if (narrow && (by_streams(t, 2, size) || by_streams(t, 3, size) || by_streams(t, 4, size)))
        return;
    if (min(t.rows, t.columns) * size >= QUAD_BYTES)
        by_squares(t, size);
    else
        by_elements(t, size);
}

void transpose_block(const struct transposition *t, ptrdiff_t element_size) {
    switch (element_size) {
    case 1: by_vectors(*t, 1); break;
    case 2: by_vectors(*t, 2); break;
    case 3: by_elements(*t, 3); break; // RGB pixels
    case 4: by_vectors(*t, 4); break;
    case 8: by_vectors(*t, 8); break;
    default: by_elements(*t, element_size);
    }
}
