// Products with the depth in the lanes, for matrices that are too narrow to fill them or whose right-hand
// side is stored transposed. Nothing is packed. In float32 alone.
#include "kernels/epilogue.h"
#include "loops.h"

OWN_OPERANDS(A = INPUT, B = WEIGHTS);

// output[i, j] = a[i, :] . b[j, :], with the epilogue's channels by column. The rows of A and B
// are contiguous. The output and the residual are dense.
PLAN_STRUCT(dot_plan, {
    ptrdiff_t rows, columns, depth, a_stride, b_stride;
    ptrdiff_t block_rows, block_columns;
    ptrdiff_t biased;
    struct loops batch; // of A and B
});

enum {
    SIDE = 4,     // of a tile, at most
    SUMS = 8,     // vectors in a tile: they hide a multiply-add's latency, and fit 16 registers with the rest
    STRETCH = 32, // terms in each float32 sum. Those are added in double precision, so long sums don't drift.
};

struct tile {
    const float *a, *b;
    float *output;
    const float *bias, *residual; // or NULL
};

// Adds the products of `count` elements from `k` on, which fill one vector at most.
INLINE void add_terms(vec sums[], const struct dot_plan *p, const struct tile *t, int rows, int columns,
                      ptrdiff_t k, ptrdiff_t count) {
    vec a[SIDE];
    UNROLL
    for (int i = 0; i < rows; i++)
        a[i] = vec_load_upto(t->a + i * p->a_stride + k, count);
    UNROLL
    for (int j = 0; j < columns; j++) {
        vec b = vec_load_upto(t->b + j * p->b_stride + k, count);
        UNROLL
        for (int i = 0; i < rows; i++)
            sums[i * columns + j] = vec_accumulate(sums[i * columns + j], a[i], b);
    }
}

// A small tile takes several vectors of depth at once. Their sums are in `sets`.
INLINE void add_stretch(double totals[], const struct dot_plan *p, const struct tile *t, int rows,
                        int columns, ptrdiff_t k, ptrdiff_t end) {
    const int size = rows * columns, sets = SUMS / size;
    vec sums[SUMS];
    UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = vec_splat(0);
    for (; k + sets * LANES <= end; k += sets * LANES) {
        UNROLL
        for (int set = 0; set < sets; set++)
            add_terms(sums + set * size, p, t, rows, columns, k + set * LANES, LANES);
    }
    for (; k < end; k += LANES)
        add_terms(sums, p, t, rows, columns, k, end - k);
    UNROLL
    for (int i = SUMS - 1; i >= size; i--)
        sums[i - size] = vec_add(sums[i - size], sums[i]);
    UNROLL
    for (int i = 0; i < size; i++)
        totals[i] += vec_sum(sums[i]);
}

INLINE void run_tile(const struct job *job, const struct tile *t, int rows, int columns) {
    const struct dot_plan *p = job->plan;
    const struct clamp *clamp = &job->epilogue.clamp;
    const ptrdiff_t stretch = STRETCH * LANES * (SUMS / (rows * columns));
    double totals[SUMS] = {0};
    for (ptrdiff_t k = 0; k < p->depth; k += stretch)
        add_stretch(totals, p, t, rows, columns, k, min(k + stretch, p->depth));
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) {
            ptrdiff_t at = i * p->columns + j;
            float y = (float)totals[i * columns + j] + (t->bias ? t->bias[j] : 0);
            y += t->residual ? t->residual[at] : 0;
            t->output[at] = clamped_number(y, clamp);
        }
}

static void run_block(const struct job *job, const struct item *item) {
    const struct dot_plan *p = job->plan;
    ptrdiff_t index = item->index, starts[LOOPED];
    ptrdiff_t column = peel(&index, ceil_div(p->columns, p->block_columns)) * p->block_columns;
    ptrdiff_t row = peel(&index, ceil_div(p->rows, p->block_rows)) * p->block_rows;
    ptrdiff_t rows = min(p->block_rows, p->rows - row), columns = min(p->block_columns, p->columns - column);
    ptrdiff_t at = (index * p->rows + row) * p->columns + column;
    loops_offsets(starts, &p->batch, p->batch.rank, index);
    float *output = (float *)job->output + at;
    const float *residual = job->residual ? (const float *)job->residual + at : NULL;
    bool late = job->epilogue.residual_is_late;

    for (ptrdiff_t j = 0, width; j < columns; j += width) {
        width = columns - j >= SIDE ? SIDE : 1;
        for (ptrdiff_t i = 0, height; i < rows; i += height) {
            struct tile t = {
                .a = (const float *)job->operands[A] + starts[0] + (row + i) * p->a_stride,
                .b = (const float *)job->operands[B] + starts[1] + (column + j) * p->b_stride,
                .output = output + i * p->columns + j,
                .bias = p->biased ? (const float *)job->bias + column + j : NULL,
                .residual = residual && !late ? residual + i * p->columns + j : NULL,
            };
            ptrdiff_t tallest = width == SIDE ? SUMS / SIDE : SIDE;
            height = rows - i >= tallest ? tallest : 1;
            if (width == SIDE && height > 1)
                run_tile(job, &t, SUMS / SIDE, SIDE);
            else if (width == SIDE)
                run_tile(job, &t, 1, SIDE);
            else if (height > 1)
                run_tile(job, &t, SIDE, 1);
            else
                run_tile(job, &t, 1, 1);
        }
    }
    finish_results(job, &(struct results){output, rows, p->columns, columns, column, false,
                                          late ? residual : NULL, p->columns});
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct dot_plan *p = job->plan;
    REQUIRE(loops_are_valid(&p->batch, 0) && is_block(p->block_rows) && is_block(p->block_columns));
    REQUIRE(p->rows >= 1 && p->columns >= 1 && p->depth >= 1 && p->a_stride >= 0 && p->b_stride >= 0);
    needs[A] = (loops_end(&p->batch, 0) + (int64_t)(p->rows - 1) * p->a_stride + p->depth) * SIZE;
    needs[B] = (loops_end(&p->batch, 1) + (int64_t)(p->columns - 1) * p->b_stride + p->depth) * SIZE;
    needs[OUTPUT] = (int64_t)loops_count(&p->batch, p->batch.rank) * p->rows * p->columns * SIZE;
    needs[RESIDUAL] = needs[OUTPUT];
    needs[BIAS] = p->biased ? (int64_t)p->columns * SIZE : 0;
    need_parameters(needs, p->columns);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct dot_plan *p = job->plan;
    ptrdiff_t blocks = ceil_div(p->rows, p->block_rows) * ceil_div(p->columns, p->block_columns);
    return (struct work){.main = {run_block, loops_count(&p->batch, p->batch.rank) * blocks}};
}

DRIVER(dot, own_operands, &loops_struct, &loop_struct);
