// A batch of matrices, cut into blocks. Where matrices are small, an item takes several.
#include "kernels/transpose.h"

#include "kernels/bytes.h"
#include "loops.h"

// output[column, row] = input[row, column]. Sizes and strides are in bytes, and strides may be negative.
PLAN_STRUCT(transpose_plan, {
    ptrdiff_t rows, columns, element_size, input_stride, output_stride;
    struct loops batch; // of input and output
});

enum {
    BLOCK_SIDE = 32, // input rows whose lines wait in L1 for their next quad; 64 was slower on a Zen 5
    MIN_BLOCK_SIDE = 4,
    CROWDED_STRIDE = 4096,         // rows a multiple of this apart fall into the same few sets of L1
    STREAM_BYTES = 8 * ITEM_BYTES, // an item that uses each line at once needn't fit L1
};

// How one axis is cut. The first piece is `early` elements short, so that the others start cache
// lines, and no line is fetched or written for two blocks. Pieces are counted for any alignment, so the
// last may be empty.
struct cuts {
    ptrdiff_t piece, early, count;
};

static struct cuts cuts_of(ptrdiff_t length, ptrdiff_t piece, const uint8_t *start, ptrdiff_t size) {
    if (piece >= length)
        return (struct cuts){length, 0, 1};
    if (piece * size < LINE_BYTES)
        return (struct cuts){piece, 0, ceil_div(length, piece)};
    return (struct cuts){piece, (ptrdiff_t)((uintptr_t)start % LINE_BYTES) / size,
                         ceil_div(length + (LINE_BYTES - 1) / size, piece)};
}

struct cutting {
    struct cuts down, across;
    ptrdiff_t matrices, runs;
};

// Rounds down to whole cache lines, whatever the elements' size, where that leaves any.
static ptrdiff_t block_side(ptrdiff_t most) {
    return most >= LINE_BYTES ? most - most % LINE_BYTES : max(most, MIN_BLOCK_SIDE);
}

// A narrow matrix makes up for it in length.
static struct cutting cutting_of(const struct job *job) {
    const struct transpose_plan *p = job->plan;
    ptrdiff_t size = p->element_size;
    bool streams = min(p->rows, p->columns) <= 4 || size >= LINE_BYTES;
    ptrdiff_t elements = max(1, (streams ? STREAM_BYTES : ITEM_BYTES) / size);
    // A crowded target's lines evict each other, so fewer and longer rows of it are written at once.
    ptrdiff_t side = p->output_stride % CROWDED_STRIDE ? BLOCK_SIDE : 2 * BLOCK_SIDE;
    ptrdiff_t rows = max(min(max(side, LINE_BYTES / size), elements / MIN_BLOCK_SIDE), elements / p->columns);
    struct cutting cutting = {.down = cuts_of(p->rows, block_side(rows), job->output, size)};
    cutting.across = cuts_of(p->columns, block_side(elements / cutting.down.piece), job->input, size);
    cutting.matrices = max(1, elements / (cutting.down.piece * cutting.across.piece));
    cutting.runs = ceil_div(p->batch.at[p->batch.rank - 1].size, cutting.matrices);
    return cutting;
}

static ptrdiff_t peel_piece(ptrdiff_t *count, ptrdiff_t *index, const struct cuts *cuts, ptrdiff_t length) {
    ptrdiff_t start = peel(index, cuts->count) * cuts->piece - cuts->early;
    *count = min(start + cuts->piece, length) - max(start, 0);
    return max(start, 0);
}

// A crowded block would lose each line before its last use, so its rows are first copied together.
static void move_block(struct transposition block, ptrdiff_t size, uint8_t *scratch) {
    ptrdiff_t bytes = block.columns * size;
    if (block.from_stride % CROWDED_STRIDE == 0 && block.rows > 4 && size < QUAD_BYTES &&
        block.rows * bytes <= ITEM_BYTES) {
        for (ptrdiff_t row = 0; row < block.rows; row++)
            copy_bytes(scratch + row * bytes, block.from + row * block.from_stride, bytes);
        block.from = scratch;
        block.from_stride = bytes;
    }
    transpose_block(&block, size);
}

// Where the first element lies, from an operand's lowest address.
static ptrdiff_t origin_of(const struct transpose_plan *p, int array, ptrdiff_t count, ptrdiff_t stride) {
    return loops_origin(&p->batch, array) - (count - 1) * min(stride, 0);
}

static void run_blocks(const struct job *job, const struct item *item) {
    const struct transpose_plan *p = job->plan;
    const struct loop *inner = &p->batch.at[p->batch.rank - 1];
    struct cutting cutting = cutting_of(job);
    struct transposition block = {.to_stride = p->output_stride, .from_stride = p->input_stride};
    ptrdiff_t index = item->index, size = p->element_size, starts[LOOPED];
    ptrdiff_t row = peel_piece(&block.rows, &index, &cutting.down, p->rows);
    ptrdiff_t column = peel_piece(&block.columns, &index, &cutting.across, p->columns);
    if (block.rows <= 0 || block.columns <= 0)
        return;
    ptrdiff_t first = peel(&index, cutting.runs) * cutting.matrices;
    loops_offsets(starts, &p->batch, p->batch.rank - 1, index);
    starts[0] += origin_of(p, 0, p->rows, p->input_stride),
        starts[1] += origin_of(p, 1, p->columns, p->output_stride);
    const uint8_t *from = (const uint8_t *)job->input + starts[0] + row * p->input_stride + column * size;
    uint8_t *to = (uint8_t *)job->output + starts[1] + column * p->output_stride + row * size;
    for (ptrdiff_t i = first; i < min(first + cutting.matrices, inner->size); i++) {
        block.from = from + i * inner->strides[0];
        block.to = to + i * inner->strides[1];
        move_block(block, size, item->scratch);
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct transpose_plan *p = job->plan;
    REQUIRE(loops_have_steps(&p->batch, 1) && p->rows >= 1 && p->columns >= 1 && p->element_size >= 1);
    needs[INPUT] = loops_end(&p->batch, 0) + (int64_t)(p->rows - 1) * absolute(p->input_stride) +
                   (int64_t)p->columns * p->element_size;
    needs[OUTPUT] = loops_end(&p->batch, 1) + (int64_t)(p->columns - 1) * absolute(p->output_stride) +
                    (int64_t)p->rows * p->element_size;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct transpose_plan *p = job->plan;
    struct cutting c = cutting_of(job);
    ptrdiff_t items = loops_count(&p->batch, p->batch.rank - 1) * c.runs * c.across.count * c.down.count;
    return (struct work){.main = {run_blocks, items}, .scratch_bytes = ITEM_BYTES};
}

DRIVER(transpose, "", &loops_struct, &loop_struct);
