// Products whose right-hand side is not prepared: matmul, and 1x1 convolution in NCHW, where the
// weights are A and the pixels are in the lanes.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/gemm.h"

static ptrdiff_t column_count(const struct matmul_plan *p) { return p->b.height * p->b.width; }
static ptrdiff_t packed_stride(const struct matmul_plan *p) { return odd_lines(p->pass_depth * PANEL); }

// Without packing, B's last vector still gets a panel if it is partial, since it can't be read whole.
static int64_t packed_floats(const struct matmul_plan *p) {
    return (int64_t)(p->pack ? ceil_div(p->block_columns, PANEL) : 1) * packed_stride(p);
}

// Copies columns of `depth` rows into panels. `offsets` locates them, unless they are contiguous.
static void pack(float *panels, const struct matmul_plan *p, const float *b, const ptrdiff_t *offsets,
                 ptrdiff_t depth, ptrdiff_t columns) {
    ptrdiff_t stride = packed_stride(p), row_stride = p->b.channel_stride;
    for (ptrdiff_t k = 0; k < depth; k++) {
        const float *row = b + k * row_stride;
        float *to = panels + k * PANEL;
        ptrdiff_t column = 0;
        for (; !offsets && column + PANEL <= columns; column += PANEL, to += stride)
            copy_floats(to, row + column, PANEL);
        if (!offsets && column < columns)
            copy_floats(to, row + column, columns - column);
        for (; offsets && column < columns; column += PANEL, to += stride)
            for (ptrdiff_t i = 0, count = min(PANEL, columns - column); i < count; i++)
                to[i] = row[offsets[column + i]];
    }
}

static void locate_columns(ptrdiff_t *offsets, const struct layout *b, ptrdiff_t first, ptrdiff_t count) {
    for (ptrdiff_t i = 0, y = first / b->width, x = first % b->width; i < count; i++) {
        offsets[i] = y * b->row_stride + x * b->pixel_stride;
        if (++x == b->width)
            x = 0, y++;
    }
}

// Multiplies the columns that can be read in place, and leaves `g` describing the rest.
static void multiply_in_place(struct gemm *g, const struct matmul_plan *p, const float *b) {
    struct gemm whole = *g;
    whole.columns -= g->columns % LANES;
    whole.b = b;
    whole.b_stride = p->b.channel_stride;
    whole.panel_stride = PANEL;
    gemm(&whole);
    g->columns -= whole.columns;
    g->c += whole.columns;
    g->addend = g->addend ? g->addend + whole.columns : NULL;
}

static void run_block(const void *job, const struct item *item) {
    const struct matmul *m = job;
    const struct matmul_plan *p = &m->plan;
    const struct output *output = &m->output;
    ptrdiff_t index = item->index, width = column_count(p), depth = p->b.channels, starts[2];
    ptrdiff_t column = peel(&index, ceil_div(width, p->block_columns)) * p->block_columns;
    ptrdiff_t row = peel(&index, ceil_div(p->rows, p->block_rows)) * p->block_rows;
    ptrdiff_t rows = min(p->block_rows, p->rows - row), columns = min(p->block_columns, width - column);
    ptrdiff_t at = (index * p->rows + row) * width + column;
    batch_offsets(starts, &m->batch, m->batch.rank, index);

    bool contiguous = p->b.height == 1 && p->b.pixel_stride == 1;
    ptrdiff_t *a_rows = (ptrdiff_t *)(item->scratch + packed_floats(p)), *c_rows = a_rows + rows;
    ptrdiff_t *offsets = contiguous ? NULL : c_rows + rows;
    fill_table(a_rows, 1, 0, rows, p->a_stride);
    fill_table(c_rows, 1, 0, rows, width);
    if (offsets)
        locate_columns(offsets, &p->b, column, columns);

    for (ptrdiff_t k = 0; k < depth; k += p->pass_depth) {
        const float *b = m->b + starts[1] + k * p->b.channel_stride + (contiguous ? column : 0);
        struct gemm g = {
            .rows = rows,
            .columns = columns,
            .a = m->a + starts[0] + row * p->a_stride,
            .a_rows = a_rows,
            .runs = &k,
            .run_count = 1,
            .run_length = min(p->pass_depth, depth - k),
            .b = item->scratch,
            .b_stride = PANEL,
            .panel_stride = packed_stride(p),
            .c = output->data + at,
            .c_rows = c_rows,
            .addend = k > 0              ? output->data + at
                      : output->residual ? output->residual + at
                                         : NULL,
            .bias = k == 0 && output->bias ? output->bias + row : NULL,
            .bias_per_row = true,
            .clamp = k + p->pass_depth >= depth ? output->activation.clamp : (struct clamp){0},
        };
        if (!p->pack)
            multiply_in_place(&g, p, b);
        pack(item->scratch, p, b + (columns - g.columns), offsets, g.run_length, g.columns);
        gemm(&g);
    }
    curve_apply(&output->activation, &(struct results){output->data + at, rows, width, columns, row, true});
}

struct work matmul_work(const struct matmul *m) {
    const struct matmul_plan *p = &m->plan;
    ptrdiff_t blocks = ceil_div(p->rows, p->block_rows) * ceil_div(column_count(p), p->block_columns);
    return (struct work){.job = m,
                         .threads = p->threads,
                         .main = {run_block, batch_count(&m->batch, m->batch.rank) * blocks},
                         .scratch_floats =
                             packed_floats(p) + table_floats(2 * p->block_rows + p->block_columns),
                         .input = m->b,
                         .output = m->output.data};
}
