#include "window.h"

#include "border.h"
#include "bytes.h"
#include "convert.h"
#include "transpose.h"

struct strides {
    ptrdiff_t row, pixel, channel;
};

struct extent {
    ptrdiff_t rows, columns, channels;
};

static void transpose_elements(element *to, ptrdiff_t to_stride, const element *from, ptrdiff_t from_stride,
                               ptrdiff_t rows, ptrdiff_t columns) {
    const ptrdiff_t size = SIZE;
    struct transposition t = {
        (uint8_t *)to, (const uint8_t *)from, to_stride * size, from_stride * size, rows, columns};
    transpose_block(&t, size);
}

static void copy_pixels(element *to, struct strides t, const element *from, struct strides f,
                        struct extent e) {
    if (t.row == e.columns * t.pixel && f.row == e.columns * f.pixel)
        e.columns *= e.rows, e.rows = 1;
    bool interleaved = e.channels == 1 || (t.channel == 1 && f.channel == 1);
    if (interleaved && t.pixel == e.channels && f.pixel == e.channels) {
        for (ptrdiff_t y = 0; y < e.rows; y++)
            copy_elements(to + y * t.row, from + y * f.row, e.columns * e.channels);
        return;
    }
    for (ptrdiff_t y = 0; y < e.rows; y++, to += t.row, from += f.row) {
        if (interleaved && e.channels > 1)
            for (ptrdiff_t x = 0; x < e.columns; x++)
                copy_elements(to + x * t.pixel, from + x * f.pixel, e.channels);
        else if (e.channels > 1 && t.channel == 1 && f.pixel == 1)
            transpose_elements(to, t.pixel, from, f.channel, e.channels, e.columns);
        else if (e.channels > 1 && t.pixel == 1 && f.channel == 1)
            transpose_elements(to, t.channel, from, f.pixel, e.columns, e.channels);
        else
            for (ptrdiff_t c = 0; c < e.channels; c++)
                for (ptrdiff_t x = 0; x < e.columns; x++)
                    to[c * t.channel + x * t.pixel] = from[c * f.channel + x * f.pixel];
    }
}

enum { WIDE_COLUMNS = 128, WIDE_CHANNELS = 16 }; // converted at a time: 4 KB

// copy_pixels, where one side holds float32. A piece is converted in that side's own order, and
// rearranged as float16.
static void convert_pixels(void *to, struct strides t, const void *from, struct strides f, struct extent e,
                           bool narrows) {
    element piece[WIDE_COLUMNS * WIDE_CHANNELS];
    struct strides w = narrows ? f : t;
    for (ptrdiff_t y = 0; y < e.rows; y++)
        for (ptrdiff_t x = 0; x < e.columns; x += WIDE_COLUMNS)
            for (ptrdiff_t c = 0; c < e.channels; c += WIDE_CHANNELS) {
                struct extent part = {1, min(WIDE_COLUMNS, e.columns - x),
                                      min(WIDE_CHANNELS, e.channels - c)};
                ptrdiff_t at = y * t.row + x * t.pixel + c * t.channel,
                          source = y * f.row + x * f.pixel + c * f.channel;
                bool planar = w.channel != 1 || e.channels == 1;
                struct strides own = {0, planar ? 1 : part.channels, planar ? part.columns : 1};
                ptrdiff_t runs = planar ? part.channels : part.columns,
                          count = planar ? part.columns : part.channels;
                ptrdiff_t apart = planar ? w.channel : w.pixel, stride = planar ? w.pixel : 1;
                if (stride == 1 && apart == count)
                    count *= runs, runs = 1;
                if (!narrows)
                    copy_pixels(piece, own, (const element *)from + source, f, part);
                for (ptrdiff_t run = 0; run < runs; run++)
                    for (ptrdiff_t i = 0, n = stride == 1 ? count : 1; i < count; i += n)
                        if (narrows)
                            narrow_elements(piece + run * count + i,
                                            (const float *)from + source + run * apart + i * stride, n);
                        else
                            widen_elements((float *)to + at + run * apart + i * stride,
                                           piece + run * count + i, n);
                if (narrows)
                    copy_pixels((element *)to + at, t, piece, own, part);
            }
}

static void fill_rows(element *to, ptrdiff_t stride, element value, ptrdiff_t rows, ptrdiff_t width) {
    if (width == 1) // a plane's usual border
        for (ptrdiff_t y = 0; y < rows; y++)
            to[y * stride] = value;
    else
        for (ptrdiff_t y = 0; y < rows; y++)
            fill_elements(to + y * stride, value, width);
}

static ptrdiff_t offset_of(const struct images *l, const struct box *box, ptrdiff_t y, ptrdiff_t x) {
    return images_offset(l, box->sample, box->channel, y, x);
}

static bool inside(struct span s, ptrdiff_t size) {
    return s.start >= 0 && s.start + (s.count - 1) * s.step < size;
}

static bool can_view(const struct images *l, const struct box *box) {
    bool contiguous = box->channels == 1 ? l->pixel_stride == 1 && box->x.step == 1 : l->channel_stride == 1;
    return contiguous && inside(box->y, l->height) && inside(box->x, l->width);
}

// The longest run from position `index` of a span that one copy or one fill covers. Its start is
// the position in the image, or -1 for a fill.
INLINE struct span next_run(struct span s, ptrdiff_t index, ptrdiff_t size, enum border border) {
    ptrdiff_t position = s.start + index * s.step, left = s.count - index;
    ptrdiff_t source = border_source(position, size, border);
    if (source >= 0 && source != position)
        return (struct span){source, 1, 1};
    if (position < size) {
        ptrdiff_t distance = position < 0 ? -position : size - position;
        left = min(left, s.step == 1 ? distance : ceil_div(distance, s.step));
    }
    return (struct span){position < 0 ? -1 : source, left, left > 1 ? s.step : 1};
}

static void gather(element *to, struct strides t, const struct source *source, const struct box *box) {
    const struct images *l = source->images;
    struct span rows, columns;
    for (ptrdiff_t y = 0; y < box->y.count; y += rows.count) {
        rows = next_run(box->y, y, l->height, source->border);
        for (ptrdiff_t x = 0; x < box->x.count; x += columns.count) {
            columns = rows.start < 0 ? (struct span){-1, box->x.count, 1}
                                     : next_run(box->x, x, l->width, source->border);
            element *corner = to + y * t.row + x * t.pixel;
            if (columns.start < 0) {
                fill_rows(corner, t.row, source->constant, rows.count, columns.count * t.pixel);
                continue;
            }
            struct strides f = {rows.step * l->row_stride, columns.step * l->pixel_stride, l->channel_stride};
            struct extent e = {rows.count, columns.count, box->channels};
            ptrdiff_t at = offset_of(l, box, rows.start, columns.start);
            if (CONVERTS && source->is_float32)
                convert_pixels(corner, t, (const float *)source->data + at, f, e, true);
            else
                copy_pixels(corner, t, source->data + at, f, e);
        }
    }
}

struct window window_read(const struct source *source, const struct box *box, element *scratch) {
    const struct images *l = source->images;
    assert(box->sample < l->samples && box->channels >= 1 && box->channel + box->channels <= l->channels);
    if (can_view(l, box) && !(CONVERTS && source->is_float32)) {
        struct window view = {source->data + offset_of(l, box, box->y.start, box->x.start),
                              (box->y.count > 1 ? box->y.step : 1) * l->row_stride,
                              (box->x.count > 1 ? box->x.step : 1) * l->pixel_stride};
        // Near the array's end, the junk lanes of a vector would lie outside it.
        const element *last =
            view.data + (box->y.count - 1) * view.row_stride + (box->x.count - 1) * view.pixel_stride;
        ptrdiff_t readable = source->data + l->readable - last;
        if (readable >= (box->channels == 1 ? 2 * ELEMENTS : round_up(box->channels, ELEMENTS)))
            return view;
    }
    ptrdiff_t pixel = copied_stride(box->channels);
    struct strides t = {box->x.count * pixel, pixel, 1};
    gather(scratch, t, source, box);
    return (struct window){scratch, t.row, t.pixel};
}

// The part of a target that lies inside the image.
struct overlap {
    struct extent extent;
    ptrdiff_t in_array, in_target;
    struct strides array_strides, target_strides;
};

static struct overlap overlap_of(const struct images *l, const struct box *box, const struct target *target) {
    ptrdiff_t y = max(box->y.start, 0), x = max(box->x.start, 0);
    return (struct overlap){
        {min(box->y.start + box->y.count, l->height) - y, min(box->x.start + box->x.count, l->width) - x,
         box->channels},
        offset_of(l, box, y, x),
        (y - box->y.start) * target->row_stride + (x - box->x.start) * target->pixel_stride,
        {l->row_stride, l->pixel_stride, l->channel_stride},
        {target->row_stride, target->pixel_stride, 1},
    };
}

struct target target_open(const struct sink *sink, const struct box *box, bool whole_vectors,
                          element *scratch) {
    const struct images *out = sink->output, *in = sink->residual;
    const element *residual = sink->job->epilogue.residual_is_late ? NULL : sink->job->residual;
    assert(box->sample < out->samples && box->channel + box->channels <= out->channels);
    ptrdiff_t channels = whole_vectors ? round_up(box->channels, LANES) : box->channels;
    if (channels == box->channels && can_view(out, box) && !(CONVERTS && sink->is_float32) &&
        (!residual || can_view(in, box))) {
        ptrdiff_t y = box->y.start, x = box->x.start;
        struct window addend = {residual ? residual + offset_of(in, box, y, x) : NULL, in->row_stride,
                                in->pixel_stride};
        return (struct target){(element *)sink->job->output + offset_of(out, box, y, x), out->row_stride,
                               out->pixel_stride, addend, false};
    }
    ptrdiff_t pixel = channels == 1 ? 1 : copied_stride(channels), row = box->x.count * pixel;
    struct target target = {scratch, row, pixel, {residual ? scratch : NULL, row, pixel}, true};
    if (residual) {
        struct overlap o = overlap_of(in, box, &target);
        copy_pixels(scratch + o.in_target, o.target_strides, residual + o.in_array, o.array_strides,
                    o.extent);
    }
    return target;
}

static void finish_target(const struct sink *sink, const struct box *box, const struct target *target) {
    const struct job *job = sink->job;
    bool late = job->epilogue.residual_is_late;
    struct overlap o = overlap_of(late ? sink->residual : sink->output, box, target);
    assert(!late || o.array_strides.channel == 1);
    // Dense pixels make one long row, which fills the vectors however few the channels are.
    bool flat = target->pixel_stride == box->channels && (!late || o.array_strides.pixel == box->channels) &&
                (!finishes_by_channel(job) || box->channels == 1);
    struct results r = {.rows = flat ? 1 : o.extent.columns,
                        .stride = target->pixel_stride,
                        .columns = box->channels * (flat ? o.extent.columns : 1),
                        .channel = box->channel,
                        .channel_per_row = flat,
                        .residual_stride = o.array_strides.pixel};
    for (ptrdiff_t y = 0; y < o.extent.rows; y++) {
        r.data = target->data + o.in_target + y * target->row_stride;
        r.residual = late ? (const element *)job->residual + o.in_array + y * o.array_strides.row : NULL;
        finish_results(job, &r);
    }
}

void target_close(const struct sink *sink, const struct box *box, const struct target *target) {
    if (needs_finishing(sink->job))
        finish_target(sink, box, target);
    if (!target->copied)
        return;
    struct overlap o = overlap_of(sink->output, box, target);
    const element *results = target->data + o.in_target;
    if (CONVERTS && sink->is_float32)
        convert_pixels((float *)sink->job->output + o.in_array, o.array_strides, results, o.target_strides,
                       o.extent, false);
    else
        copy_pixels((element *)sink->job->output + o.in_array, o.array_strides, results, o.target_strides,
                    o.extent);
}
