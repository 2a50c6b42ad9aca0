// Copies runs of bytes between strided arrays: the moves that are no transpose.
#include "kernels/transpose.h"
#include "loops.h"

// An item is a block of the last two loops, its rows and columns; or a piece of one long run.
PLAN_STRUCT(copy_plan, {
    ptrdiff_t run_bytes;
    struct loops loops; // of input and output, in bytes
});

enum { PIECE_BYTES = 4 * ITEM_BYTES, FEW_COLUMNS = 8, TILE_COLUMNS = 32 };

struct cut {
    const struct loop *rows, *columns;
    ptrdiff_t block_rows, block_columns, pieces;
};

static struct cut cut_of(const struct copy_plan *p) {
    const struct loop *columns = &p->loops.at[p->loops.rank - 1];
    ptrdiff_t runs = ceil_div(ITEM_BYTES, p->run_bytes), block_columns = min(columns->size, runs);
    if (absolute(columns[-1].strides[0]) < absolute(columns->strides[0])) // the rows share the input's lines
        block_columns = min(block_columns, TILE_COLUMNS);
    return (struct cut){columns - 1, columns, runs / block_columns, block_columns,
                        ceil_div(p->run_bytes, PIECE_BYTES)};
}

static void run_item(const struct job *job, const struct item *item) {
    const struct copy_plan *p = job->plan;
    struct cut cut = cut_of(p);
    struct loop outer = *cut.rows, inner = *cut.columns;
    ptrdiff_t index = item->index, at[LOOPED], start = peel(&index, cut.pieces) * PIECE_BYTES;
    ptrdiff_t column = peel(&index, ceil_div(inner.size, cut.block_columns)) * cut.block_columns;
    ptrdiff_t row = peel(&index, ceil_div(outer.size, cut.block_rows)) * cut.block_rows;
    loops_offsets(at, &p->loops, p->loops.rank - 2, index);
    for (int i = 0; i < 2; i++)
        at[i] += loops_origin(&p->loops, i) + row * outer.strides[i] + column * inner.strides[i] + start;
    outer.size = min(cut.block_rows, outer.size - row),
    inner.size = min(cut.block_columns, inner.size - column);
    // The longer loop goes inside, if its lines are still in L1 when it comes round again.
    if (inner.size < FEW_COLUMNS && inner.size < outer.size && absolute(outer.strides[0]) <= LINE_BYTES) {
        struct loop longer = outer;
        outer = inner, inner = longer;
    }
    copy_runs(&(struct runs){(uint8_t *)job->output + at[1], (const uint8_t *)job->input + at[0], outer.size,
                             outer.strides[1], outer.strides[0], inner.size, inner.strides[1],
                             inner.strides[0]},
              min(PIECE_BYTES, p->run_bytes - start));
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct copy_plan *p = job->plan;
    REQUIRE(loops_have_steps(&p->loops, 2) && p->run_bytes >= 1);
    needs[INPUT] = loops_end(&p->loops, 0) + p->run_bytes;
    needs[OUTPUT] = loops_end(&p->loops, 1) + p->run_bytes;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct copy_plan *p = job->plan;
    struct cut cut = cut_of(p);
    ptrdiff_t blocks =
        ceil_div(cut.rows->size, cut.block_rows) * ceil_div(cut.columns->size, cut.block_columns);
    return (struct work){.main = {run_item, loops_count(&p->loops, p->loops.rank - 2) * blocks * cut.pieces}};
}

DRIVER(copy, "", &loops_struct, &loop_struct);
