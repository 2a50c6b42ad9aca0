// A batch of matrices, cut into tiles. Where matrices are small, an item takes several.
#include "kernels/transpose.h"

#include "drivers.h"
#include "kernels/bytes.h"

enum {
    TILE_SIDE = 32, // input rows whose lines wait in L1 for their next quad; 64 was slower on a Zen 5
    MIN_TILE_SIDE = 4,
    CROWDED_STRIDE = 4096,         // rows a multiple of this apart fall into the same few sets of L1
    STREAM_BYTES = 8 * ITEM_BYTES, // an item that uses each line at once needn't fit L1
};

// How one axis is cut. The first piece is `early` elements short, so that the others start cache
// lines, and no line is fetched or written for two tiles.
struct cuts {
    ptrdiff_t piece, early, count;
};

static struct cuts cuts_of(ptrdiff_t length, ptrdiff_t piece, const uint8_t *start, ptrdiff_t size) {
    if (piece >= length)
        return (struct cuts){length, 0, 1};
    ptrdiff_t early = piece * size >= LINE_BYTES ? (ptrdiff_t)((uintptr_t)start % LINE_BYTES) / size : 0;
    return (struct cuts){piece, early, ceil_div(length + early, piece)};
}

struct tiling {
    struct cuts down, across;
    ptrdiff_t matrices, runs;
};

// Rounds down to whole cache lines, whatever the elements' size, where that leaves any.
static ptrdiff_t tile_side(ptrdiff_t most) {
    return most >= LINE_BYTES ? most - most % LINE_BYTES : max(most, MIN_TILE_SIDE);
}

// A narrow matrix makes up for it in length.
static struct tiling tiling_of(const struct transpose *t) {
    const struct transpose_plan *p = &t->plan;
    ptrdiff_t size = p->element_size;
    bool streams = min(p->rows, p->columns) <= 4 || size >= LINE_BYTES;
    ptrdiff_t elements = max(1, (streams ? STREAM_BYTES : ITEM_BYTES) / size);
    // A crowded target's lines evict each other, so fewer and longer rows of it are written at once.
    ptrdiff_t side = p->output_stride % CROWDED_STRIDE ? TILE_SIDE : 2 * TILE_SIDE;
    ptrdiff_t rows = max(min(max(side, LINE_BYTES / size), elements / MIN_TILE_SIDE), elements / p->columns);
    struct tiling tiling = {.down = cuts_of(p->rows, tile_side(rows), t->output, size)};
    tiling.across = cuts_of(p->columns, tile_side(elements / tiling.down.piece), t->input, size);
    tiling.matrices = max(1, elements / (tiling.down.piece * tiling.across.piece));
    tiling.runs = ceil_div(t->batch.sizes[t->batch.rank - 1], tiling.matrices);
    return tiling;
}

static ptrdiff_t peel_piece(ptrdiff_t *count, ptrdiff_t *index, const struct cuts *cuts, ptrdiff_t length) {
    ptrdiff_t start = peel(index, cuts->count) * cuts->piece - cuts->early;
    *count = min(start + cuts->piece, length) - max(start, 0);
    return max(start, 0);
}

// A crowded tile would lose each line before its last use, so its rows are first copied together.
static void transpose_tile(struct transposition tile, ptrdiff_t size, uint8_t *scratch) {
    ptrdiff_t bytes = tile.columns * size;
    if (tile.from_stride % CROWDED_STRIDE == 0 && tile.rows > 4 && size < QUAD_BYTES &&
        tile.rows * bytes <= ITEM_BYTES) {
        for (ptrdiff_t row = 0; row < tile.rows; row++)
            copy_bytes(scratch + row * bytes, tile.from + row * tile.from_stride, bytes);
        tile.from = scratch;
        tile.from_stride = bytes;
    }
    transpose_block(&tile, size);
}

static void run_tiles(const void *job, const struct item *item) {
    const struct transpose *t = job;
    const struct transpose_plan *p = &t->plan;
    struct tiling tiling = tiling_of(t);
    struct transposition tile = {.to_stride = p->output_stride, .from_stride = p->input_stride};
    int last = t->batch.rank - 1;
    ptrdiff_t index = item->index, size = p->element_size, starts[2];
    ptrdiff_t row = peel_piece(&tile.rows, &index, &tiling.down, p->rows);
    ptrdiff_t column = peel_piece(&tile.columns, &index, &tiling.across, p->columns);
    ptrdiff_t first = peel(&index, tiling.runs) * tiling.matrices;
    batch_offsets(starts, &t->batch, last, index);
    for (ptrdiff_t i = first; i < min(first + tiling.matrices, t->batch.sizes[last]); i++) {
        tile.to =
            t->output + starts[1] + i * t->batch.strides[last][1] + column * p->output_stride + row * size;
        tile.from =
            t->input + starts[0] + i * t->batch.strides[last][0] + row * p->input_stride + column * size;
        transpose_tile(tile, size, (uint8_t *)item->scratch);
    }
}

struct work transpose_work(const struct transpose *t) {
    struct tiling tiling = tiling_of(t);
    ptrdiff_t items =
        batch_count(&t->batch, t->batch.rank - 1) * tiling.runs * tiling.across.count * tiling.down.count;
    return (struct work){t, t->plan.threads, .main = {run_tiles, items}, .scratch_floats = ITEM_FLOATS};
}
