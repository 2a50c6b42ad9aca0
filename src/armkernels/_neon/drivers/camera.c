// Camera frames to tensors, where that takes resizing, bars or a conversion from YUV. frame.c has the rest.
//
// An item is a band of rows by a strip of columns. Each source row that it needs goes through L1:
//   gather    the two source pixels of each column, as 4 bytes each, whatever the frame's format
//   stretch   those to RGB floats, blended across; the row is held for as long as outputs use it
//   blend     two stretched rows, normalised, into the output
// YUV becomes RGB before any blending, because the conversion clamps.
#include "camera_gather.h"

// Luma below black counts as black, as in OpenCV.
INLINE void load_rgb(vec rgb[], const uint8_t *pixels, const struct colours *k, bool yuv) {
    vecs_from_pixels(rgb, pixels);
    if (!yuv)
        return;
    vec black = vec_splat(0), white = vec_splat(255);
    vec luma = vec_max(black, vec_madd(vec_splat(k->luma_offset), rgb[0], vec_splat(k->luma_gain)));
    vec u = vec_sub(rgb[1], vec_splat(128)), v = vec_sub(rgb[2], vec_splat(128));
    rgb[0] = vec_madd(luma, v, vec_splat(k->red_v));
    rgb[1] = vec_madd(vec_madd(luma, u, vec_splat(k->green_u)), v, vec_splat(k->green_v));
    rgb[2] = vec_madd(luma, u, vec_splat(k->blue_u));
    UNROLL
    for (int c = 0; c < COLOURS; c++)
        rgb[c] = vec_clamp(rgb[c], black, white);
}

// Equal neighbours give their own value, so a flat image stays flat.
INLINE vec mix(vec a, vec b, vec weight) { return vec_madd(a, vec_sub(b, a), weight); }

INLINE void stretch_as(const struct strip *s, float to[][STRIP], int channels, bool yuv) {
    const struct colours colours = *s->colours;
    const struct scratch *scratch = s->scratch;
    for (ptrdiff_t i = 0, count = s->count; i < count; i += LANES) {
        vec first[COLOURS], second[COLOURS], weight = vec_load(scratch->weights + i);
        load_rgb(first, scratch->pixels[0] + i * PIXEL_BYTES, &colours, yuv);
        load_rgb(second, scratch->pixels[1] + i * PIXEL_BYTES, &colours, yuv);
        UNROLL
        for (int c = 0; c < channels; c++)
            vec_store(to[c] + i, mix(first[c], second[c], weight));
    }
}

NOINLINE void stretch(const struct strip *s, float to[][STRIP]) {
    if (s->plan->yuv)
        stretch_as(s, to, COLOURS, true);
    else if (s->plan->output.channels == COLOURS)
        stretch_as(s, to, COLOURS, false);
    else
        stretch_as(s, to, 1, false);
}

// What a piece of an output row is made from.
enum source { BARS, GATHERED_RGB, GATHERED_YUV, STRETCHED };

struct piece {
    ptrdiff_t at, count;        // in the output's elements, and in pixels
    const float *upper, *lower; // stretched rows
    float weight;
};

// Stores whole vectors. Planar channels lie `stride` apart, and interleaved ones have a stride of 0.
INLINE void store_vectors(const struct strip *s, const struct piece *piece, ptrdiff_t first, ptrdiff_t end,
                          float *to, ptrdiff_t stride, int channels, enum source source) {
    const struct colours k = *s->colours;
    const uint8_t *pixels = s->scratch->pixels[0];
    const float *upper = piece->upper, *lower = piece->lower;
    const bool reversed = s->plan->reversed;
    const vec weight = vec_splat(piece->weight);
    for (ptrdiff_t i = first; i < end; i += LANES) {
        vec rgb[COLOURS], out[COLOURS];
        if (source == GATHERED_RGB || source == GATHERED_YUV)
            load_rgb(rgb, pixels + i * PIXEL_BYTES, &k, source == GATHERED_YUV);
        UNROLL
        for (int c = 0; c < channels; c++) {
            if (source == STRETCHED) {
                ptrdiff_t at = (reversed ? channels - 1 - c : c) * STRIP + i;
                out[c] = mix(vec_load(upper + at), vec_load(lower + at), weight);
            } else if (source != BARS) {
                out[c] = reversed ? rgb[channels - 1 - c] : rgb[c];
            }
            out[c] = source == BARS ? vec_splat(k.bars[c])
                                    : vec_madd(vec_splat(k.offsets[c]), out[c], vec_splat(k.factors[c]));
        }
        if (channels == COLOURS && stride == 0) {
            vecs_store_pixels(to, out);
            to += COLOURS * LANES;
            continue;
        }
        UNROLL
        for (int c = 0; c < channels; c++)
            vec_store(to + c * stride, out[c]);
        to += LANES;
    }
}

NOINLINE void store_span(const struct strip *s, const struct piece *piece, ptrdiff_t first, ptrdiff_t end,
                         float *to, ptrdiff_t stride, enum source source) {
    if (s->plan->output.channels == 1)
        store_vectors(s, piece, first, end, to, stride, 1, source);
    else if (source == BARS)
        store_vectors(s, piece, first, end, to, stride, COLOURS, BARS);
    else if (source == GATHERED_RGB)
        store_vectors(s, piece, first, end, to, stride, COLOURS, GATHERED_RGB);
    else if (source == GATHERED_YUV)
        store_vectors(s, piece, first, end, to, stride, COLOURS, GATHERED_YUV);
    else
        store_vectors(s, piece, first, end, to, stride, COLOURS, STRETCHED);
}

// A few pixels at a time, through floats on the stack.
NOINLINE void store_bytes(const struct strip *s, const struct piece *piece, enum source source) {
    enum { PIXELS = 128 };
    const struct images *out = &s->plan->output;
    bool planar = out->pixel_stride == 1;
    float floats[COLOURS * PIXELS];
    for (ptrdiff_t first = 0; first < piece->count; first += PIXELS) {
        ptrdiff_t count = min(PIXELS, piece->count - first);
        uint8_t *to = (uint8_t *)s->output + piece->at + first * out->pixel_stride;
        store_span(s, piece, first, first + count, floats, planar ? PIXELS : 0, source);
        for (ptrdiff_t c = 0; c < (planar ? out->channels : 1); c++)
            round_to_bytes(to + c * out->channel_stride, floats + c * PIXELS, count * out->pixel_stride,
                           s->plan->output_type);
    }
}

// The last pixels, which fill no vector, go through the stack.
NOINLINE void store(const struct strip *s, struct piece piece, enum source source) {
    if (s->plan->output_type != TO_FLOATS) {
        store_bytes(s, &piece, source);
        return;
    }
    const struct images *out = &s->plan->output;
    float *start = (float *)s->output + piece.at;
    bool planar = out->pixel_stride == 1;
    ptrdiff_t left = piece.count % LANES, whole = piece.count - left;
    if (whole > 0)
        store_span(s, &piece, 0, whole, start, planar ? out->channel_stride : 0, source);
    if (left > 0) {
        float last[COLOURS * LANES], *to = start + whole * out->pixel_stride;
        store_span(s, &piece, whole, piece.count, last, planar ? LANES : 0, source);
        for (ptrdiff_t c = 0; c < out->channels; c++) // interleaved pixels go in thirds
            vec_store_part(to + c * (planar ? out->channel_stride : left),
                           vec_load(last + c * (planar ? LANES : left)), left);
    }
}

static void store_frame_row(struct strip *s, ptrdiff_t at, ptrdiff_t sample, ptrdiff_t y) {
    const struct camera_plan *p = s->plan;
    if (s->taps == 1) {
        gather(s, sample, y - p->down.start);
        store(s, (struct piece){.at = at, .count = s->count}, p->yuv ? GATHERED_YUV : GATHERED_RGB);
        return;
    }
    struct tap tap = tap_of(&p->down, y);
    const float *rows[2];
    for (int i = 0; i < 2; i++) {
        ptrdiff_t row = i ? tap.second : tap.first, slot = row % 2;
        if (s->stretched[slot] != row) {
            gather(s, sample, s->stretched[slot] = row);
            stretch(s, s->scratch->stretched[slot]);
        }
        rows[i] = (const float *)&s->scratch->stretched[slot];
    }
    store(s, (struct piece){at, s->count, rows[0], rows[1], tap.weight}, STRETCHED);
}

static ptrdiff_t shown_columns(const struct camera_plan *p) {
    return end_shown(&p->across, p->output.width) - first_shown(&p->across);
}

static ptrdiff_t strips_of(const struct camera_plan *p) { return ceil_div(shown_columns(p), STRIP); }

static void run_band(const struct job *job, const struct item *item) {
    const struct camera_plan *p = job->plan;
    const struct images *out = &p->output;
    ptrdiff_t sample = item->index, strips = strips_of(p), strip = peel(&sample, strips);
    ptrdiff_t top = peel(&sample, ceil_div(out->height, p->band_rows)) * p->band_rows;
    ptrdiff_t columns = round_up(ceil_div(shown_columns(p), strips), RUN);
    struct strip s = {p,
                      job->operands[COLOURING],
                      job->input,
                      job->output,
                      item->scratch,
                      .x = first_shown(&p->across) + strip * columns,
                      .count = min(columns, shown_columns(p) - strip * columns),
                      .taps = p->down.scaled == p->down.size && p->across.scaled == p->across.size ? 1 : 2,
                      .chroma_row = -1,
                      .stretched = {-1, -1}};
    find_taps(&s);

    // The outer strips write the bars beside them.
    ptrdiff_t after = s.x + s.count, left = strip == 0 ? 0 : s.x,
              right = strip == strips - 1 ? out->width : after;
    for (ptrdiff_t y = top; y < min(top + p->band_rows, out->height); y++) {
        ptrdiff_t row = images_offset(out, sample, 0, y, 0);
        bool shown = first_shown(&p->down) <= y && y < end_shown(&p->down, out->height);
        ptrdiff_t bar = (shown ? s.x : right) - left;
        if (bar > 0)
            store(&s, (struct piece){.at = row + left * out->pixel_stride, .count = bar}, BARS);
        if (shown)
            store_frame_row(&s, row + s.x * out->pixel_stride, sample, y);
        if (shown && right > after)
            store(&s, (struct piece){.at = row + after * out->pixel_stride, .count = right - after}, BARS);
    }
}

static bool is_axis(const struct axis *a, ptrdiff_t size) {
    return a->size >= 1 && a->scaled >= 1 && -a->scaled < a->start && a->start < size &&
           a->scaled <= PTRDIFF_MAX - size;
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct camera_plan *p = job->plan;
    const struct images *out = &p->output;
    REQUIRE(images_are_valid(out) && out->height > 0 && out->width > 0 && is_block(p->band_rows));
    REQUIRE(out->channels == COLOURS || (out->channels == 1 && !p->yuv));
    REQUIRE(out->channel_stride > 0);
    REQUIRE(out->pixel_stride == 1 || (out->pixel_stride == out->channels && out->channel_stride == 1));
    REQUIRE(is_axis(&p->down, out->height) && is_axis(&p->across, out->width));
    for (const struct plane *plane = p->planes; plane < p->planes + COLOURS; plane++) {
        REQUIRE(((plane->row_shift | plane->column_shift) & ~1) == 0);
        REQUIRE(llabs(row_reach(p, plane)) <= UINT32_MAX);
    }
    REQUIRE(p->planes[1].pixel_stride == p->planes[2].pixel_stride);
    REQUIRE(p->planes[1].row_shift == p->planes[2].row_shift);
    REQUIRE(p->planes[1].column_shift == p->planes[2].column_shift);
    struct extent frames = extent_of(p);
    REQUIRE(frames.lowest >= 0);
    needs[INPUT] = frames.highest + 1;
    needs[COLOURING] = sizeof(struct colours);
    needs[OUTPUT] = tensor_bytes(out, p->output_type);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct camera_plan *p = job->plan;
    ptrdiff_t bands = p->output.samples * ceil_div(p->output.height, p->band_rows);
    return (struct work){.main = {run_band, bands * strips_of(p)}, .scratch_bytes = sizeof(struct scratch)};
}

DRIVER(camera, own_operands, &images_struct, &axis_struct, &plane_struct);
