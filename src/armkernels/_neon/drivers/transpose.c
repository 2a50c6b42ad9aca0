// A batch of matrices, cut into tiles that fit L1. Where matrices are small, an item takes several.
#include "kernels/transpose.h"

#include "drivers.h"
#include "kernels/bytes.h"

enum {
    TILE_SIDE = 64,
    MIN_TILE_SIDE = 4,
    CROWDED_STRIDE = 1024, // rows a multiple of this apart fall into a few of L1's sets
};

struct tiling {
    ptrdiff_t rows, columns, matrices, down, across, runs;
};

static struct tiling tiling_of(const struct transpose *t) {
    const struct transpose_plan *p = &t->plan;
    ptrdiff_t elements = max(1, ITEM_BYTES / p->element_size), side = TILE_SIDE;
    while (side > MIN_TILE_SIDE && side * side > elements)
        side /= 2;
    // A narrow matrix makes up for it in length.
    ptrdiff_t rows = min(p->rows, max(side, elements / p->columns / QUAD_BYTES * QUAD_BYTES));
    ptrdiff_t columns = min(p->columns, max(side, elements / rows / QUAD_BYTES * QUAD_BYTES));
    ptrdiff_t matrices = max(1, elements / (rows * columns));
    return (struct tiling){rows,
                           columns,
                           matrices,
                           ceil_div(p->rows, rows),
                           ceil_div(p->columns, columns),
                           ceil_div(t->batch.sizes[t->batch.rank - 1], matrices)};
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
    int last = t->batch.rank - 1;
    ptrdiff_t index = item->index, size = p->element_size, starts[2];
    ptrdiff_t row = peel(&index, tiling.down) * tiling.rows,
              column = peel(&index, tiling.across) * tiling.columns;
    ptrdiff_t first = peel(&index, tiling.runs) * tiling.matrices;
    batch_offsets(starts, &t->batch, last, index);
    for (ptrdiff_t i = first; i < min(first + tiling.matrices, t->batch.sizes[last]); i++) {
        struct transposition tile = {
            .to = t->output + starts[1] + i * t->batch.strides[last][1] + column * p->output_stride +
                  row * size,
            .from =
                t->input + starts[0] + i * t->batch.strides[last][0] + row * p->input_stride + column * size,
            .to_stride = p->output_stride,
            .from_stride = p->input_stride,
            .rows = min(tiling.rows, p->rows - row),
            .columns = min(tiling.columns, p->columns - column),
        };
        transpose_tile(tile, size, (uint8_t *)item->scratch);
    }
}

struct work transpose_work(const struct transpose *t) {
    struct tiling tiling = tiling_of(t);
    ptrdiff_t items = batch_count(&t->batch, t->batch.rank - 1) * tiling.runs * tiling.across * tiling.down;
    return (struct work){t, t->plan.threads, .main = {run_tiles, items}, .scratch_floats = ITEM_FLOATS};
}
