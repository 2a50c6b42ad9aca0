// Padding for any element type. The output is written once, in order.
#include "drivers.h"
#include "kernels/border.h"
#include "kernels/bytes.h"

static ptrdiff_t padded_height(const struct pad_plan *p) { return p->top + p->height + p->bottom; }
static ptrdiff_t padded_row_bytes(const struct pad_plan *p) {
    return (p->left + p->width + p->right) * p->pixel_bytes;
}
static ptrdiff_t rows_per_item(const struct pad_plan *p) { return ceil_div(ITEM_BYTES, padded_row_bytes(p)); }

INLINE void fill(const struct pad *pad, uint8_t *to, ptrdiff_t bytes) {
    for (; bytes > pad->fill_bytes; to += pad->fill_bytes, bytes -= pad->fill_bytes)
        memcpy(to, pad->fill, pad->fill_bytes);
    copy_bytes(to, pad->fill, bytes);
}

INLINE void write_border(const struct pad *pad, uint8_t *to, const uint8_t *row, ptrdiff_t first,
                         ptrdiff_t count, ptrdiff_t pixel) {
    if (pad->plan.padding == PAD_CONSTANT)
        fill(pad, to, count * pixel);
    else
        for (ptrdiff_t i = 0; i < count; i++)
            copy_bytes(to + i * pixel,
                       row + border_source(first + i, pad->plan.width, pad->plan.padding) * pixel, pixel);
}

INLINE void write_rows(const struct pad pad, ptrdiff_t first, ptrdiff_t pixel) {
    const struct pad_plan *p = &pad.plan;
    ptrdiff_t height = padded_height(p), row_bytes = padded_row_bytes(p);
    ptrdiff_t count = min(rows_per_item(p), p->planes * height - first), plane = first,
              y = peel(&plane, height);
    for (uint8_t *to = pad.output + first * row_bytes; count > 0; count--, to += row_bytes) {
        ptrdiff_t source = border_source(y - p->top, p->height, p->padding);
        if (source < 0) {
            fill(&pad, to, row_bytes);
        } else {
            const uint8_t *row = pad.input + (plane * p->height + source) * p->width * pixel;
            write_border(&pad, to, row, -p->left, p->left, pixel);
            copy_bytes(to + p->left * pixel, row, p->width * pixel);
            write_border(&pad, to + (p->left + p->width) * pixel, row, p->width, p->right, pixel);
        }
        if (++y == height)
            y = 0, plane++;
    }
}

static void run_rows(const void *job, const struct item *item) {
    const struct pad *pad = job;
    ptrdiff_t first = item->index * rows_per_item(&pad->plan);
    if (pad->plan.pixel_bytes == sizeof(float))
        write_rows(*pad, first, sizeof(float));
    else
        write_rows(*pad, first, pad->plan.pixel_bytes);
}

struct work pad_work(const struct pad *pad) {
    const struct pad_plan *p = &pad->plan;
    return (struct work){pad, p->threads,
                         .main = {run_rows, ceil_div(p->planes * padded_height(p), rows_per_item(p))}};
}
