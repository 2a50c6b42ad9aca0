// Padding for any element type. The output is written once, in order.
#include "drivers.h"
#include "kernels/border.h"
#include "kernels/bytes.h"

OWN_OPERANDS(FILL = WEIGHTS);

// The fill is the constant, repeated. The input may be the middle of the output.
PLAN_STRUCT(pad_plan, {
    ptrdiff_t planes, height, width, pixel_bytes, top, bottom, left, right, border, fill_bytes;
    ptrdiff_t plane_stride, row_stride; // of the input, in bytes
});

// A copy of the job, which the stores can't alias.
struct pad {
    struct pad_plan plan;
    const uint8_t *input, *fill;
    uint8_t *output;
};

static ptrdiff_t padded_height(const struct pad_plan *p) { return p->top + p->height + p->bottom; }
static ptrdiff_t padded_row_bytes(const struct pad_plan *p) {
    return (p->left + p->width + p->right) * p->pixel_bytes;
}
static ptrdiff_t rows_per_item(const struct pad_plan *p) { return ceil_div(ITEM_BYTES, padded_row_bytes(p)); }

INLINE void fill(const struct pad *pad, uint8_t *to, ptrdiff_t bytes) {
    for (; bytes > pad->plan.fill_bytes; to += pad->plan.fill_bytes, bytes -= pad->plan.fill_bytes)
        memcpy(to, pad->fill, pad->plan.fill_bytes);
    copy_bytes(to, pad->fill, bytes);
}

INLINE void write_border(const struct pad *pad, uint8_t *to, const uint8_t *row, ptrdiff_t first,
                         ptrdiff_t count, ptrdiff_t pixel) {
    if (pad->plan.border == BORDER_CONSTANT)
        fill(pad, to, count * pixel);
    else
        for (ptrdiff_t i = 0; i < count; i++)
            copy_bytes(to + i * pixel,
                       row + border_source(first + i, pad->plan.width, pad->plan.border) * pixel, pixel);
}

INLINE void write_rows(const struct pad pad, ptrdiff_t first, ptrdiff_t pixel) {
    const struct pad_plan *p = &pad.plan;
    ptrdiff_t height = padded_height(p), row_bytes = padded_row_bytes(p);
    ptrdiff_t count = min(rows_per_item(p), p->planes * height - first), plane = first,
              y = peel(&plane, height);
    for (uint8_t *to = pad.output + first * row_bytes; count > 0; count--, to += row_bytes) {
        ptrdiff_t source = border_source(y - p->top, p->height, p->border);
        if (source < 0) {
            fill(&pad, to, row_bytes);
        } else {
            const uint8_t *row = pad.input + plane * p->plane_stride + source * p->row_stride;
            write_border(&pad, to, row, -p->left, p->left, pixel);
            if (row != to + p->left * pixel)
                copy_bytes(to + p->left * pixel, row, p->width * pixel);
            write_border(&pad, to + (p->left + p->width) * pixel, row, p->width, p->right, pixel);
        }
        if (++y == height)
            y = 0, plane++;
    }
}

static void run_rows(const struct job *job, const struct item *item) {
    struct pad pad = {*(const struct pad_plan *)job->plan, job->input, job->operands[FILL], job->output};
    ptrdiff_t first = item->index * rows_per_item(&pad.plan);
    if (pad.plan.pixel_bytes == sizeof(float))
        write_rows(pad, first, sizeof(float));
    else
        write_rows(pad, first, pad.plan.pixel_bytes);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct pad_plan *p = job->plan;
    REQUIRE((p->height | p->width | p->top | p->bottom | p->left | p->right) >= 0 && p->fill_bytes >= 1);
    REQUIRE(p->planes >= 1 && p->pixel_bytes >= 1 && padded_height(p) >= 1 && padded_row_bytes(p) >= 1);
    REQUIRE(p->border == BORDER_CONSTANT || (p->height > 0 && p->width > 0));
    REQUIRE(p->plane_stride >= 0 && p->row_stride >= 0);
    if (p->height > 0 && p->width > 0)
        needs[INPUT] = (int64_t)(p->planes - 1) * p->plane_stride + (int64_t)(p->height - 1) * p->row_stride +
                       (int64_t)p->width * p->pixel_bytes;
    needs[FILL] = p->fill_bytes;
    needs[OUTPUT] = (int64_t)p->planes * padded_height(p) * padded_row_bytes(p);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct pad_plan *p = job->plan;
    return (struct work){.main = {run_rows, ceil_div(p->planes * padded_height(p), rows_per_item(p))}};
}

DRIVER(pad, own_operands);
