// Products whose right-hand side is not prepared: matmul, and 1x1 convolution in NCHW, where the
// weights are A and the pixels are in the lanes.
#include "kernels/bytes.h"
#include "kernels/gemm.h"
#include "kernels/images.h"
#include "long_sums.h"
#include "loops.h"

OWN_OPERANDS(A = WEIGHTS, B = INPUT);

// output[rows, columns] = a[rows, depth] @ b[depth, columns], with the epilogue's channels by row.
// B's columns are the pixels of an image, so that a strided 1x1 convolution is a product too.
// The output and the residual are dense.
PLAN_STRUCT(matmul_plan, {
    ptrdiff_t rows, a_stride;
    struct images b; // its channels are the depth
    ptrdiff_t block_rows, block_columns, pass_depth;
    ptrdiff_t pack; // copy B into panels first
    ptrdiff_t biased;
    struct loops batch; // of A and B
});

static ptrdiff_t column_count(const struct matmul_plan *p) { return p->b.height * p->b.width; }
static ptrdiff_t packed_stride(const struct matmul_plan *p) { return odd_lines(p->pass_depth * PANEL); }

// Without packing, B's last vector still gets a panel if it is partial, since it can't be read whole.
static int64_t packed_size(const struct matmul_plan *p) {
    return (int64_t)(p->pack ? ceil_div(p->block_columns, PANEL) : 1) * packed_stride(p);
}

// Copies columns of `depth` rows into panels. `offsets` locates them, unless they are contiguous.
static void pack(element *panels, const struct matmul_plan *p, const element *b, const ptrdiff_t *offsets,
                 ptrdiff_t depth, ptrdiff_t columns) {
    ptrdiff_t stride = packed_stride(p), row_stride = p->b.channel_stride;
    for (ptrdiff_t k = 0; k < depth; k++) {
        const element *row = b + k * row_stride;
        element *to = panels + k * PANEL;
        ptrdiff_t column = 0;
        for (; !offsets && column + PANEL <= columns; column += PANEL, to += stride)
            copy_elements(to, row + column, PANEL);
        if (!offsets && column < columns)
            copy_elements(to, row + column, columns - column);
        for (; offsets && column < columns; column += PANEL, to += stride)
            for (ptrdiff_t i = 0, count = min(PANEL, columns - column); i < count; i++)
                to[i] = row[offsets[column + i]];
    }
}

static void locate_columns(ptrdiff_t *offsets, const struct images *b, ptrdiff_t first, ptrdiff_t count) {
    for (ptrdiff_t i = 0, y = first / b->width, x = first % b->width; i < count; i++) {
        offsets[i] = y * b->row_stride + x * b->pixel_stride;
        if (++x == b->width)
            x = 0, y++;
    }
}

// Multiplies the columns that can be read in place, and leaves `g` describing the rest.
static void multiply_in_place(struct gemm *g, const struct matmul_plan *p, const element *b) {
    struct gemm whole = *g;
    whole.columns -= g->columns % LANES;
    whole.b = b;
    whole.b_stride = p->b.channel_stride;
    whole.panel_stride = PANEL;
    gemm(&whole);
    g->columns -= whole.columns;
    gemm_skip_columns(g, whole.columns);
}

static int64_t carry_size(const struct matmul_plan *p) {
    return p->pass_depth < p->b.channels ? ROOM_FOR(p->block_rows * odd_lines(p->block_columns), total) : 0;
}

static int64_t totals_size(const struct matmul_plan *p) {
    return long_sums_size(carry_size(p), p->b.channels);
}

static void run_block(const struct job *job, const struct item *item) {
    const struct matmul_plan *p = job->plan;
    ptrdiff_t index = item->index, width = column_count(p), depth = p->b.channels, starts[LOOPED];
    ptrdiff_t column = peel(&index, ceil_div(width, p->block_columns)) * p->block_columns;
    ptrdiff_t row = peel(&index, ceil_div(p->rows, p->block_rows)) * p->block_rows;
    ptrdiff_t rows = min(p->block_rows, p->rows - row), columns = min(p->block_columns, width - column);
    ptrdiff_t at = (index * p->rows + row) * width + column;
    loops_offsets(starts, &p->batch, p->batch.rank, index);

    bool contiguous = p->b.height == 1 && p->b.pixel_stride == 1, late = job->epilogue.residual_is_late;
    element *panels = item->scratch, *carry = panels + packed_size(p), *output = (element *)job->output + at;
    const element *residual = job->residual ? (const element *)job->residual + at : NULL;
    element *totals = carry + carry_size(p);
    struct long_sums sums = long_sums_in(totals, carry, rows * odd_lines(p->block_columns), depth);
    ptrdiff_t *a_rows = (ptrdiff_t *)(totals + totals_size(p)), *c_rows = a_rows + rows,
              *carry_rows = c_rows + rows;
    ptrdiff_t *offsets = contiguous ? NULL : carry_rows + rows;
    fill_table(a_rows, 1, 0, rows, p->a_stride);
    fill_table(c_rows, 1, 0, rows, width);
    fill_table(carry_rows, 1, 0, rows, odd_lines(p->block_columns));
    if (offsets)
        locate_columns(offsets, &p->b, column, columns);

    for (ptrdiff_t k = 0; k < depth; k += p->pass_depth) {
        const element *b = (const element *)job->operands[B] + starts[1] + k * p->b.channel_stride +
                           (contiguous ? column : 0);
        struct gemm g = {
            .rows = rows,
            .columns = columns,
            .a = (const element *)job->operands[A] + starts[0] + row * p->a_stride,
            .a_rows = a_rows,
            .runs = &k,
            .run_count = 1,
            .run_length = min(p->pass_depth, depth - k),
            .b = panels,
            .b_stride = PANEL,
            .panel_stride = packed_stride(p),
            .c = output,
            .c_rows = c_rows,
            .addend = late ? NULL : residual,
            .addend_rows = c_rows,
            .bias = p->biased ? (const lane *)job->bias + row : NULL,
            .bias_per_row = true,
            .clamp = job->epilogue.clamp,
            .resumes = k > 0,
            .pauses = k + p->pass_depth < depth,
            .carry = carry_size(p) ? (total *)carry : NULL,
            .carry_rows = carry_rows,
        };
        long_sums_settle(&sums, g.run_length, !g.pauses);
        if (!p->pack)
            multiply_in_place(&g, p, b);
        pack(panels, p, b + (columns - g.columns), offsets, g.run_length, g.columns);
        gemm(&g);
    }
    finish_results(job,
                   &(struct results){output, rows, width, columns, row, true, late ? residual : NULL, width});
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct matmul_plan *p = job->plan;
    REQUIRE(loops_are_valid(&p->batch, 0) && images_are_valid(&p->b) && column_count(p) >= 1);
    REQUIRE(is_block(p->block_rows) && is_block(p->block_columns) && is_block(p->pass_depth));
    REQUIRE(p->rows >= 1 && p->a_stride >= 0 && (p->pack || (p->b.height == 1 && p->b.pixel_stride == 1)));
    needs[A] = (loops_end(&p->batch, 0) + (int64_t)(p->rows - 1) * p->a_stride + p->b.channels) * SIZE;
    needs[B] = loops_end(&p->batch, 1) * SIZE + images_bytes(&p->b);
    needs[OUTPUT] = (int64_t)loops_count(&p->batch, p->batch.rank) * p->rows * column_count(p) * SIZE;
    needs[RESIDUAL] = needs[OUTPUT];
    needs[BIAS] = p->biased ? (int64_t)p->rows * sizeof(lane) : 0;
    need_parameters(needs, p->rows);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct matmul_plan *p = job->plan;
    ptrdiff_t blocks = ceil_div(p->rows, p->block_rows) * ceil_div(column_count(p), p->block_columns);
    int64_t tables = ROOM_FOR(3 * p->block_rows + p->block_columns, ptrdiff_t);
    return (struct work){.main = {run_block, loops_count(&p->batch, p->batch.rank) * blocks},
                         .scratch_bytes = (packed_size(p) + carry_size(p) + totals_size(p) + tables) * SIZE};
}

DRIVER(matmul, own_operands, &images_struct, &loops_struct, &loop_struct);
