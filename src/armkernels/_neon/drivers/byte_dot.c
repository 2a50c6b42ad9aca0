// A few float32 rows times quantised weights, which become floats only in registers. Such a product waits for
// its weights, and these are a quarter of the bytes. They are read as they are stored, so an embedding table
// that is also the last layer is held once.
#include "drivers.h"
#include "kernels/epilogue.h"

// The input is [row][depth], the weights [column][depth], and the residual and the output [row][column].
// The bias has three rows: the weights' zero points, as if they were unsigned, their scales, and the biases.
PLAN_STRUCT(byte_dot_plan, { ptrdiff_t rows, columns, depth, is_signed; });

enum { BLOCK_COLUMNS = 64, STEP = QUAD_BYTES, VECTORS = STEP / LANES, SIDE = 4 };

typedef uint8_t bytes __attribute__((vector_size(STEP)));

INLINE void add_step(vec sums[SIDE][SIDE], const float *const x[], const uint8_t *const weights[],
                     ptrdiff_t k, const vec zeros[], bool is_signed, int rows, int columns) {
    UNROLL
    for (int c = 0; c < columns; c++) {
        bytes flipped;
        memcpy(&flipped, weights[c] + k, STEP), flipped ^= 0x80;
        vec values[VECTORS];
        vecs_from_bytes(values, is_signed ? (const uint8_t *)&flipped : weights[c] + k);
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            vec centred = vec_sub(values[v], zeros[c]);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][c] = vec_accumulate(sums[r][c], centred, vec_load(x[r] + k + v * LANES));
        }
    }
}

// A tile that overhangs repeats the last row or column.
INLINE void run_tile(const struct job *job, ptrdiff_t row, ptrdiff_t column, bool is_signed, int rows,
                     int columns) {
    const struct byte_dot_plan *p = job->plan;
    const float *x[SIDE], *terms = job->bias,
                          *residual = job->epilogue.residual_is_late ? NULL : job->residual;
    const uint8_t *weights[SIDE];
    vec sums[SIDE][SIDE], zeros[SIDE];
    UNROLL
    for (int i = 0; i < SIDE; i++) {
        ptrdiff_t c = min(column + i, p->columns - 1);
        x[i] = (const float *)job->input + min(row + i, p->rows - 1) * p->depth;
        weights[i] = (const uint8_t *)job->weights + c * p->depth, zeros[i] = vec_splat(terms[c]);
        sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = vec_splat(0);
    }
    for (ptrdiff_t k = 0; k < p->depth; k += STEP) {
        __builtin_prefetch(weights[0] + columns * (2 * p->depth + k)); // the tile after the next, in order
        add_step(sums, x, weights, k, zeros, is_signed, rows, columns);
    }
    UNROLL
    for (int i = 0; i < rows * columns; i++) {
        ptrdiff_t r = row + i / columns, c = column + i % columns, at = r * p->columns + c;
        if (r >= p->rows || c >= p->columns)
            continue;
        float y = vec_sum(sums[i / columns][i % columns]) * terms[p->columns + c] + terms[2 * p->columns + c];
        ((float *)job->output)[at] = clamped_number(residual ? y + residual[at] : y, &job->epilogue.clamp);
    }
}

INLINE void run_tiles(const struct job *job, ptrdiff_t first, ptrdiff_t end, bool is_signed) {
    const struct byte_dot_plan *p = job->plan;
    for (ptrdiff_t row = 0; row < p->rows; row += SIDE)
        if (row + 1 == p->rows)
            for (ptrdiff_t column = first; column < end; column += SIDE)
                run_tile(job, row, column, is_signed, 1, SIDE);
        else
            for (ptrdiff_t column = first; column < end; column += SIDE / 2)
                run_tile(job, row, column, is_signed, SIDE, SIDE / 2);
}

static void run_block(const struct job *job, const struct item *item) {
    const struct byte_dot_plan *p = job->plan;
    ptrdiff_t first = item->index * BLOCK_COLUMNS, end = min(first + BLOCK_COLUMNS, p->columns);
    if (p->is_signed)
        run_tiles(job, first, end, true);
    else
        run_tiles(job, first, end, false);
    const float *late = job->epilogue.residual_is_late ? (const float *)job->residual + first : NULL;
    if (needs_finishing(job))
        finish_results(job, &(struct results){(float *)job->output + first, p->rows, p->columns, end - first,
                                              first, false, late, p->columns});
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct byte_dot_plan *p = job->plan;
    REQUIRE(p->rows >= 1 && p->columns >= 1 && p->depth >= STEP && p->depth % STEP == 0);
    needs[INPUT] = (int64_t)p->rows * p->depth * SIZE;
    needs[WEIGHTS] = (int64_t)p->columns * p->depth;
    needs[BIAS] = (int64_t)3 * p->columns * SIZE;
    needs[RESIDUAL] = needs[OUTPUT] = (int64_t)p->rows * p->columns * SIZE;
    need_parameters(needs, p->columns);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct byte_dot_plan *p = job->plan;
    return (struct work){.main = {run_block, ceil_div(p->columns, BLOCK_COLUMNS)}};
}

DRIVER(byte_dot, "");
