// Nearest and bilinear resizing. An item is a band of rows by a strip of columns. Each input row
// that it needs is stretched once; bilinear outputs then blend two stretched rows.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/transpose.h"

enum {
    STRIP_FLOATS = 2048, // two stretched rows take half of L1
    BAND_ROWS = 32,      // at least: a band's first row is stretched again, which then costs 3%
};

// An output is (1 - weight) * input[first] + weight * input[second].
struct tap {
    ptrdiff_t first, second;
    float weight;
};

INLINE struct tap tap_of(const struct resample_plan *p, ptrdiff_t output, ptrdiff_t size,
                         ptrdiff_t new_size) {
    if (new_size == size)
        return (struct tap){output, output, 0};
    if (!p->bilinear) { // PyTorch rounds the ratio to float32, which decides some pixels
        ptrdiff_t nearest = new_size - size == size
                                ? output / 2
                                : min((ptrdiff_t)(output * ((float)size / new_size)), size - 1);
        return (struct tap){nearest, nearest, 0};
    }
    double position = p->align_corners ? output * ((size - 1.0) / max(1, new_size - 1))
                                       : (output + 0.5) * ((double)size / new_size) - 0.5;
    ptrdiff_t first = position > 0 ? min((ptrdiff_t)position, size - 1) : 0;
    return (struct tap){first, min(first + 1, size - 1), position > 0 ? (float)(position - first) : 0};
}

INLINE void blend(float *to, const float *first, const float *second, float weight, ptrdiff_t count) {
    vec near = vec_splat(1 - weight), far = vec_splat(weight);
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, vec_madd(vec_mul(vec_load(first + i), near), vec_load(second + i), far));
    if ((count -= i) > 0)
        vec_store_part(
            to + i,
            vec_madd(vec_mul(vec_load_part(first + i, count), near), vec_load_part(second + i, count), far),
            count);
}

// Whole pixels, or where one pixel is too long, some of its channels.
struct strip {
    ptrdiff_t x, pixels, channel, channels;
    const struct tap *taps;
};

static void stretch(float *to, const float *row, const struct resample_plan *p, const struct strip *s) {
    const struct tap *taps = s->taps;
    const ptrdiff_t size = sizeof(float), pixels = s->pixels, channels = s->channels;
    if (p->channels == 1 && !p->bilinear && p->new_width - p->width == p->width) // a row, zipped with itself
        transpose_block(&(struct transposition){(uint8_t *)to, (const uint8_t *)(row + s->x / 2), 2 * size, 0,
                                                2, pixels / 2},
                        size);
    else if (p->channels == 1 && !p->bilinear)
        for (ptrdiff_t i = 0; i < pixels; i++)
            to[i] = row[taps[i].first];
    else if (p->channels == 1)
        for (ptrdiff_t i = 0; i < pixels; i++)
            to[i] = row[taps[i].first] * (1 - taps[i].weight) + row[taps[i].second] * taps[i].weight;
    else if (!p->bilinear)
        for (ptrdiff_t i = 0; i < pixels; i++)
            copy_floats(to + i * channels, row + taps[i].first, channels);
    else
        for (ptrdiff_t i = 0; i < pixels; i++)
            blend(to + i * channels, row + taps[i].first, row + taps[i].second, taps[i].weight, channels);
}

static ptrdiff_t strip_pixels(const struct resample_plan *p) {
    return min(p->new_width, max(1, STRIP_FLOATS / p->channels));
}
static ptrdiff_t band_rows(const struct resample_plan *p) {
    return max(BAND_ROWS, 4 * ITEM_FLOATS / (strip_pixels(p) * p->channels));
}

static struct strip peel_strip(ptrdiff_t *index, const struct resample_plan *p, struct tap *taps) {
    struct strip s = {.channel = peel(index, ceil_div(p->channels, STRIP_FLOATS)) * STRIP_FLOATS,
                      .taps = taps};
    s.channels = min(STRIP_FLOATS, p->channels - s.channel);
    s.x = peel(index, ceil_div(p->new_width, strip_pixels(p))) * strip_pixels(p);
    s.pixels = min(strip_pixels(p), p->new_width - s.x);
    for (ptrdiff_t i = 0; i < s.pixels; i++) {
        struct tap tap = tap_of(p, s.x + i, p->width, p->new_width);
        taps[i] = (struct tap){tap.first * p->channels + s.channel, tap.second * p->channels + s.channel,
                               tap.weight};
    }
    return s;
}

static void run_band(const void *job, const struct item *item) {
    const struct resample *r = job;
    const struct resample_plan plan = r->plan, *p = &plan; // a copy, so that its ratios are worked out once
    ptrdiff_t band = item->index, held[2] = {-1, -1};      // input row i is stretched into slot i % 2
    struct strip s = peel_strip(&band, p, (struct tap *)(item->scratch + 2 * STRIP_FLOATS));
    ptrdiff_t first = band * band_rows(p), end = min(first + band_rows(p), p->planes * p->new_height);
    ptrdiff_t stride = p->width * p->channels, new_stride = p->new_width * p->channels,
              floats = s.pixels * s.channels;
    ptrdiff_t plane = first, y = peel(&plane, p->new_height);
    for (ptrdiff_t row = first; row < end; row++, y++) {
        if (y == p->new_height)
            y = 0, plane++;
        struct tap tap = tap_of(p, y, p->height, p->new_height);
        ptrdiff_t sources[2] = {plane * p->height + tap.first, plane * p->height + tap.second};
        float *to = r->output + row * new_stride + s.x * p->channels + s.channel;
        if (!p->bilinear) {
            if (sources[0] == held[0])
                copy_floats(to, to - new_stride, floats);
            else
                stretch(to, r->input + (held[0] = sources[0]) * stride, p, &s);
            continue;
        }
        float *stretched[2];
        for (int i = 0; i < 2; i++) {
            ptrdiff_t slot = sources[i] % 2;
            stretched[i] = item->scratch + slot * STRIP_FLOATS;
            if (held[slot] != sources[i])
                stretch(stretched[i], r->input + (held[slot] = sources[i]) * stride, p, &s);
        }
        blend(to, stretched[0], stretched[1], tap.weight, floats);
    }
}

struct work resize_work(const struct resample *r) {
    const struct resample_plan *p = &r->plan;
    ptrdiff_t strips = ceil_div(p->channels, STRIP_FLOATS) * ceil_div(p->new_width, strip_pixels(p));
    return (struct work){.job = r,
                         .threads = p->threads,
                         .main = {run_band, ceil_div(p->planes * p->new_height, band_rows(p)) * strips},
                         .scratch_floats = STRIP_FLOATS * (2 + sizeof(struct tap) / sizeof(float))};
}
