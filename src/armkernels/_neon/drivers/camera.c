// Camera frames to tensors, where that takes resizing, bars or a conversion from YUV. frame.c has the rest.
//
// An item is a band of rows by a strip of columns. Each source row that it needs goes through L1:
//   gather    the two source pixels of each column, as 4 bytes each, whatever the frame's format
//   stretch   those to RGB floats, blended across; the row is held for as long as outputs use it
//   blend     two stretched rows, normalised, into the output
// YUV becomes RGB before any blending, because the conversion clamps.
#include <stdlib.h>

#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/images.h"

enum {
    COLOURS = 3,
    PIXEL_BYTES = 4,      // once gathered
    STRIP = 256,          // columns, for which `struct scratch` takes about half of L1
    RUN = 2 * QUAD_BYTES, // pixels that share a quad of chroma
};

// One channel of a frame, in bytes from the input's start. Strides may be negative. I420 puts two rows
// of chroma in one row of the array, so with padding they are evenly spaced only in pairs.
struct plane {
    ptrdiff_t offset, pair_stride, odd_row_offset, pixel_stride;
    ptrdiff_t row_shift, column_shift; // 1 where two pixels share a sample
};

// The frame is resized to `scaled`, and begins at `start` in the output: before 0, if it is cropped.
struct axis {
    ptrdiff_t size, scaled, start;
};

struct camera_plan {
    struct images output; // of 1 or 3 channels
    struct axis down, across;
    ptrdiff_t yuv,
        reversed;        // whether the planes are Y, U and V; whether the output has the last colour first
    ptrdiff_t band_rows; // a band works out its columns' taps again, so it should have many
    ptrdiff_t sample_stride;
    struct plane planes[COLOURS]; // one for each channel; the last two have the same shifts and pixel stride
};

// The job's weights.
struct colours {
    float factors[COLOURS], offsets[COLOURS], bars[COLOURS]; // in the output's order; bars are normalised
    float luma_gain, luma_offset, red_v, green_u, green_v, blue_u;
};

// Tables and pixels have the first tap of every column, and then the second.
struct scratch {
    uint8_t pixels[2][STRIP * PIXEL_BYTES];
    float weights[STRIP];
    float stretched[2][COLOURS][STRIP]; // source row i is in slot i % 2
    uint32_t offsets[2][2][STRIP]; // from a row's lowest byte: for the first plane, and for the other two
};

// An item's columns, and what its scratch holds.
struct strip {
    const struct camera_plan *plan;
    const struct colours *colours;
    const uint8_t *input;
    struct scratch *scratch;
    ptrdiff_t x, count;     // in the output; only those that show the frame
    ptrdiff_t taps;         // for each column: 1 if the frame keeps its size, or else 2
    ptrdiff_t packed_rows;  // rows that start before this offset can be gathered by whole pixels
    ptrdiff_t chroma_row;   // the row of the last two planes that was gathered last
    ptrdiff_t stretched[2]; // the row in each slot
};

// An output is input[first] + weight * (input[second] - input[first]).
struct tap {
    ptrdiff_t first, second;
    float weight;
};

INLINE struct tap tap_of(const struct axis *a, ptrdiff_t output) {
    double position = (output - a->start + 0.5) * ((double)a->size / a->scaled) - 0.5;
    ptrdiff_t first = position > 0 ? min((ptrdiff_t)position, a->size - 1) : 0;
    float weight = position > 0 && first < a->size - 1 ? (float)(position - first) : 0;
    return (struct tap){first, first + (weight > 0), weight};
}

// The outputs that show the frame. The rest are bars.
INLINE ptrdiff_t first_shown(const struct axis *a) { return max(0, a->start); }
INLINE ptrdiff_t end_shown(const struct axis *a, ptrdiff_t size) { return min(size, a->start + a->scaled); }

INLINE int64_t row_offset(const struct plane *plane, ptrdiff_t row) {
    return plane->offset + (int64_t)(row >> 1) * plane->pair_stride + (row & 1) * plane->odd_row_offset;
}

// From a row's first pixel to its last.
INLINE int64_t row_reach(const struct camera_plan *p, const struct plane *plane) {
    return (int64_t)((p->across.size - 1) >> plane->column_shift) * plane->pixel_stride;
}

struct extent {
    int64_t lowest, highest;
};

// Of all the frames' bytes. A plane's extremes lie in its first two rows or its last two.
NOINLINE struct extent extent_of(const struct camera_plan *p) {
    struct extent e = {INT64_MAX, INT64_MIN};
    int64_t samples = (int64_t)(p->output.samples - 1) * p->sample_stride;
    for (const struct plane *plane = p->planes; plane < p->planes + p->output.channels; plane++) {
        ptrdiff_t last = (p->down.size - 1) >> plane->row_shift;
        int64_t columns = row_reach(p, plane);
        for (ptrdiff_t row = 0; row <= last; row = row == 1 ? max(2, last - 1) : row + 1) {
            int64_t lowest = row_offset(plane, row), highest = lowest;
            *(samples < 0 ? &lowest : &highest) += samples;
            *(columns < 0 ? &lowest : &highest) += columns;
            e.lowest = lowest < e.lowest ? lowest : e.lowest;
            e.highest = highest > e.highest ? highest : e.highest;
        }
    }
    return e;
}

// Whether each pixel's colours are three bytes in a row.
static bool is_packed(const struct camera_plan *p) {
    struct plane next = p->planes[0];
    for (int c = 1; c < COLOURS; c++) {
        next.offset++;
        if (p->output.channels != COLOURS || memcmp(&next, &p->planes[c], sizeof next) != 0)
            return false;
    }
    return true;
}

// Tables are filled to whole quads of columns by repeating the last, so loops over them need no tail.
static void find_taps(struct strip *s) {
    const struct camera_plan plan = *s->plan, *p = &plan; // a copy, so that its ratio is worked out once
    ptrdiff_t count = round_up(s->count, QUAD_BYTES);
    for (ptrdiff_t i = 0; i < count; i++) {
        struct tap tap = tap_of(&p->across, s->x + min(i, s->count - 1));
        s->scratch->weights[i] = tap.weight;
        for (int c = 0; c < 2; c++) {
            const struct plane *plane = &p->planes[c];
            ptrdiff_t lowest = min(0, row_reach(p, plane));
            s->scratch->offsets[c][0][i] = (tap.first >> plane->column_shift) * plane->pixel_stride - lowest;
            s->scratch->offsets[c][1][i] = (tap.second >> plane->column_shift) * plane->pixel_stride - lowest;
        }
    }
    // A whole pixel takes a fourth byte, which the last one in memory may not have.
    s->packed_rows =
        is_packed(p) ? extent_of(p).highest - llabs(row_reach(p, p->planes)) - (PIXEL_BYTES - 2) : 0;
    memset(s->scratch->pixels, 0, sizeof s->scratch->pixels);
}

// Copies `bytes` from each of `planes` planes that share a table, for the columns from `first` on.
INLINE void gather_taps(const struct strip *s, const ptrdiff_t rows[], int plane, int planes, int bytes,
                        ptrdiff_t first) {
    // With a plain sum, GCC adds the row's offset to each tap's.
    const uint8_t *from[] = {step_bytes(s->input, rows[plane]),
                             step_bytes(s->input, rows[plane + planes - 1])};
    for (ptrdiff_t tap = 0; tap < s->taps; tap++) {
        const uint32_t *offsets = s->scratch->offsets[plane][tap] + first, *end = offsets + s->count - first;
        uint8_t *to = s->scratch->pixels[tap] + first * PIXEL_BYTES + plane;
        for (; offsets < end; offsets += 8, to += 8 * PIXEL_BYTES) {
            UNROLL
            for (int i = 0; i < 8; i += 2) {
                size_t pair[] = {offsets[i], offsets[i + 1]}; // read before any store, so that one load does
                UNROLL
                for (int j = 0; j < 2 * planes; j++)
                    memcpy(to + (i + j / planes) * PIXEL_BYTES + j % planes,
                           from[j % planes] + pair[j / planes], bytes);
            }
        }
    }
}

// Reads up to the sample after the 16 that it returns. The stride is 1, 2 or 4.
INLINE quad load_samples(const uint8_t *p, ptrdiff_t stride) {
    quad streams[4];
    if (stride == 1)
        return quad_load(p);
    if (stride == 2)
        quads_split(streams, p, 2, 1);
    else
        quads_split(streams, p, 4, 1);
    return streams[0];
}

// Where YUV keeps its size, most of a row needs no table. Returns how many columns it gathered.
static ptrdiff_t gather_runs(const struct strip *s, const ptrdiff_t rows[]) {
    const struct camera_plan *p = s->plan;
    ptrdiff_t x = s->x - p->across.start, strides[COLOURS], done = 0;
    const uint8_t *from[COLOURS];
    for (int c = 0; c < COLOURS; c++) {
        strides[c] = p->planes[c].pixel_stride;
        if ((strides[c] != 1 && strides[c] != 2 && strides[c] != 4) || p->planes[c].column_shift != (c > 0))
            return 0;
        from[c] = s->input + rows[c] + s->scratch->offsets[c > 0][0][0];
    }
    ptrdiff_t end = min(round_up(s->count, RUN), p->across.size - x - 2);
    for (uint8_t *to = s->scratch->pixels[0]; done + RUN <= end; done += RUN) {
        uint8_t doubled[2][RUN + 2];
        UNROLL
        for (int c = 1; c < COLOURS; c++) {
            quad chroma = load_samples(from[c], strides[c]);
            quads_merge(doubled[c - 1], (quad[]){chroma, chroma}, 2, 1);
            from[c] += QUAD_BYTES * strides[c];
            doubled[c - 1][RUN] = *from[c]; // a run from an odd column ends with it
        }
        UNROLL
        for (int i = 0; i < RUN; i += QUAD_BYTES) {
            quad u = quad_load(doubled[0] + i + (x & 1)), v = quad_load(doubled[1] + i + (x & 1));
            quads_merge(to, (quad[]){load_samples(from[0], strides[0]), u, v, v}, PIXEL_BYTES, 1);
            from[0] += QUAD_BYTES * strides[0], to += QUAD_BYTES * PIXEL_BYTES;
        }
    }
    return done;
}

NOINLINE void gather(struct strip *s, ptrdiff_t sample, ptrdiff_t y) {
    const struct camera_plan *p = s->plan;
    ptrdiff_t rows[COLOURS] = {0};
    for (int c = 0; c < p->output.channels; c++) {
        const struct plane *plane = &p->planes[c];
        rows[c] = sample * p->sample_stride + row_offset(plane, y >> plane->row_shift) +
                  min(0, row_reach(p, plane));
    }
    ptrdiff_t chroma_row = y >> p->planes[1].row_shift;
    if (rows[0] < s->packed_rows) {
        gather_taps(s, rows, 0, 1, PIXEL_BYTES, 0);
    } else {
        ptrdiff_t done = p->yuv && s->taps == 1 ? gather_runs(s, rows) : 0;
        gather_taps(s, rows, 0, 1, 1, done);
        if (p->output.channels == COLOURS && chroma_row != s->chroma_row) // two rows may share their chroma
            gather_taps(s, rows, 1, 2, 1, done);
    }
    s->chroma_row = chroma_row;
}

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
    float *to;
    ptrdiff_t count;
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

// The last pixels, which fill no vector, go through the stack.
NOINLINE void store(const struct strip *s, struct piece piece, enum source source) {
    const struct images *out = &s->plan->output;
    bool planar = out->pixel_stride == 1;
    ptrdiff_t left = piece.count % LANES, whole = piece.count - left;
    if (whole > 0)
        store_span(s, &piece, 0, whole, piece.to, planar ? out->channel_stride : 0, source);
    if (left > 0) {
        float last[COLOURS * LANES], *to = piece.to + whole * out->pixel_stride;
        store_span(s, &piece, whole, piece.count, last, planar ? LANES : 0, source);
        for (ptrdiff_t c = 0; c < out->channels; c++) // interleaved pixels go in thirds
            vec_store_part(to + c * (planar ? out->channel_stride : left),
                           vec_load(last + c * (planar ? LANES : left)), left);
    }
}

static void store_frame_row(struct strip *s, float *to, ptrdiff_t sample, ptrdiff_t y) {
    const struct camera_plan *p = s->plan;
    if (s->taps == 1) {
        gather(s, sample, y - p->down.start);
        store(s, (struct piece){.to = to, .count = s->count}, p->yuv ? GATHERED_YUV : GATHERED_RGB);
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
    store(s, (struct piece){to, s->count, rows[0], rows[1], tap.weight}, STRETCHED);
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
                      job->weights,
                      job->input,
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
        float *row = (float *)job->output + images_offset(out, sample, 0, y, 0);
        bool shown = first_shown(&p->down) <= y && y < end_shown(&p->down, out->height);
        ptrdiff_t bar = (shown ? s.x : right) - left;
        if (bar > 0)
            store(&s, (struct piece){.to = row + left * out->pixel_stride, .count = bar}, BARS);
        if (shown)
            store_frame_row(&s, row + s.x * out->pixel_stride, sample, y);
        if (shown && right > after)
            store(&s, (struct piece){.to = row + after * out->pixel_stride, .count = right - after}, BARS);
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
    needs[WEIGHTS] = sizeof(struct colours);
    needs[OUTPUT] = images_bytes(out);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct camera_plan *p = job->plan;
    ptrdiff_t bands = p->output.samples * ceil_div(p->output.height, p->band_rows);
    return (struct work){.main = {run_band, bands * strips_of(p)}, .scratch_bytes = sizeof(struct scratch)};
}

DRIVER(camera);
