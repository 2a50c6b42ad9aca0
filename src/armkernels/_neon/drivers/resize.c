// Nearest and bilinear resizing. An item is a band of rows by a strip of columns. Each input row
// that it needs is stretched once; bilinear outputs then blend two stretched rows.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/transpose.h"

// Both arrays are [plane][row][column][channel], with their own strides between pixels.
PLAN_STRUCT(resize_plan, {
    ptrdiff_t planes, channels, height, width, new_height, new_width, input_stride, output_stride;
    ptrdiff_t bilinear, align_corners, asymmetric;
    ptrdiff_t band_rows; // a band's first row is stretched again, so a band should have many
});

enum {
    STRIP_ELEMENTS = L1_BYTES / 4 / SIZE, // two stretched rows take half of L1
};

// An output is (1 - weight) * input[first] + weight * input[second].
struct tap {
    ptrdiff_t first, second;
    float weight;
};

INLINE struct tap tap_of(const struct resize_plan *p, ptrdiff_t output, ptrdiff_t size, ptrdiff_t new_size) {
    if (new_size == size)
        return (struct tap){output, output, 0};
    if (!p->bilinear) { // PyTorch rounds the ratio to float32, which decides some pixels
        ptrdiff_t nearest = new_size - size == size
                                ? output / 2
                                : min((ptrdiff_t)(output * ((float)size / new_size)), size - 1);
        return (struct tap){nearest, nearest, 0};
    }
    double position = p->align_corners ? output * ((size - 1.0) / max(1, new_size - 1))
                      : p->asymmetric  ? output * ((double)size / new_size)
                                       : (output + 0.5) * ((double)size / new_size) - 0.5;
    ptrdiff_t first = position > 0 ? min((ptrdiff_t)position, size - 1) : 0;
    return (struct tap){first, min(first + 1, size - 1), position > 0 ? (float)(position - first) : 0};
}

#if FLOATING
// Equal neighbours give their own value, so a flat image stays flat.
INLINE vec mix(vec a, vec b, vec near, vec far) {
    return vec_if_equal(a, b, a, vec_madd(vec_mul(a, near), b, far));
}

INLINE void blend(element *to, const element *first, const element *second, float weight, ptrdiff_t count) {
    vec near = vec_splat(1 - weight), far = vec_splat(weight);
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vec_store(to + i, mix(vec_load(first + i), vec_load(second + i), near, far));
    if ((count -= i) > 0)
        vec_store_part(
            to + i, mix(vec_load_part(first + i, count), vec_load_part(second + i, count), near, far), count);
}

#else // integers take only the nearest
#define blend(to, first, second, weight, count)                                                              \
    ((void)(to), (void)(first), (void)(second), __builtin_unreachable())
#endif

// Whole pixels, or where one pixel is too long, some of its channels.
struct strip {
    ptrdiff_t x, pixels, channel, channels;
    const struct tap *taps;
};

static void stretch(element *to, ptrdiff_t stride, const element *row, const struct resize_plan *p,
                    const struct strip *s) {
    const struct tap *taps = s->taps;
    const ptrdiff_t pixels = s->pixels, channels = s->channels;
    bool plane = p->input_stride == 1 && stride == 1;
    if (plane && !p->bilinear && p->new_width - p->width == p->width) // a row, zipped with itself
        transpose_block(&(struct transposition){(uint8_t *)to, (const uint8_t *)(row + s->x / 2), 2 * SIZE, 0,
                                                2, pixels / 2},
                        SIZE);
    else if (plane && !p->bilinear)
        for (ptrdiff_t i = 0; i < pixels; i++)
            to[i] = row[taps[i].first];
    else if (plane)
        for (ptrdiff_t i = 0; i < pixels; i++) {
            float a = row[taps[i].first], b = row[taps[i].second];
            to[i] = a == b ? a : a * (1 - taps[i].weight) + b * taps[i].weight;
        }
    else if (!p->bilinear)
        for (ptrdiff_t i = 0; i < pixels; i++)
            copy_elements(to + i * stride, row + taps[i].first, channels);
    else
        for (ptrdiff_t i = 0; i < pixels; i++)
            blend(to + i * stride, row + taps[i].first, row + taps[i].second, taps[i].weight, channels);
}

static ptrdiff_t strip_pixels(const struct resize_plan *p) {
    return min(p->new_width, max(1, STRIP_ELEMENTS / p->channels));
}

static struct strip peel_strip(ptrdiff_t *index, const struct resize_plan *p, struct tap *taps) {
    struct strip s = {.channel = peel(index, ceil_div(p->channels, STRIP_ELEMENTS)) * STRIP_ELEMENTS,
                      .taps = taps};
    s.channels = min(STRIP_ELEMENTS, p->channels - s.channel);
    s.x = peel(index, ceil_div(p->new_width, strip_pixels(p))) * strip_pixels(p);
    s.pixels = min(strip_pixels(p), p->new_width - s.x);
    for (ptrdiff_t i = 0; i < s.pixels; i++) {
        struct tap tap = tap_of(p, s.x + i, p->width, p->new_width);
        taps[i] = (struct tap){tap.first * p->input_stride + s.channel,
                               tap.second * p->input_stride + s.channel, tap.weight};
    }
    return s;
}

static void run_band(const struct job *job, const struct item *item) {
    // A copy, so that its ratios are worked out once.
    const struct resize_plan plan = *(const struct resize_plan *)job->plan, *p = &plan;
    const element *input = job->input;
    element *scratch = item->scratch;
    ptrdiff_t band = item->index, held[2] = {-1, -1}; // input row i is stretched into slot i % 2
    struct strip s = peel_strip(&band, p, (struct tap *)(scratch + 2 * STRIP_ELEMENTS));
    ptrdiff_t first = band * p->band_rows, end = min(first + p->band_rows, p->planes * p->new_height);
    ptrdiff_t stride = p->width * p->input_stride, new_stride = p->new_width * p->output_stride;
    bool dense = p->output_stride == s.channels; // then a strip's row is one run
    ptrdiff_t runs = dense ? 1 : s.pixels, run = s.channels * (dense ? s.pixels : 1);
    ptrdiff_t plane = first, y = peel(&plane, p->new_height);
    for (ptrdiff_t row = first; row < end; row++, y++) {
        if (y == p->new_height)
            y = 0, plane++;
        struct tap tap = tap_of(p, y, p->height, p->new_height);
        ptrdiff_t sources[2] = {plane * p->height + tap.first, plane * p->height + tap.second};
        element *to = (element *)job->output + row * new_stride + s.x * p->output_stride + s.channel;
        if (!p->bilinear) {
            if (sources[0] == held[0] && dense)
                copy_elements(to, to - new_stride, run);
            else
                stretch(to, p->output_stride, input + (held[0] = sources[0]) * stride, p, &s);
            continue;
        }
        element *stretched[2];
        for (int i = 0; i < 2; i++) {
            ptrdiff_t slot = sources[i] % 2;
            stretched[i] = scratch + slot * STRIP_ELEMENTS;
            if (held[slot] != sources[i])
                stretch(stretched[i], s.channels, input + (held[slot] = sources[i]) * stride, p, &s);
        }
        for (ptrdiff_t i = 0; i < runs; i++)
            blend(to + i * p->output_stride, stretched[0] + i * run, stretched[1] + i * run, tap.weight, run);
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct resize_plan *p = job->plan;
    REQUIRE(min(p->planes, p->channels) >= 1 && min(p->input_stride, p->output_stride) >= p->channels);
    REQUIRE(min(min(p->height, p->width), min(p->new_height, p->new_width)) >= 1 && p->band_rows >= 1);
    REQUIRE(FLOATING || !p->bilinear);
    needs[INPUT] = (((int64_t)p->planes * p->height * p->width - 1) * p->input_stride + p->channels) * SIZE;
    needs[OUTPUT] =
        (((int64_t)p->planes * p->new_height * p->new_width - 1) * p->output_stride + p->channels) * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct resize_plan *p = job->plan;
    ptrdiff_t strips = ceil_div(p->channels, STRIP_ELEMENTS) * ceil_div(p->new_width, strip_pixels(p));
    return (struct work){.main = {run_band, ceil_div(p->planes * p->new_height, p->band_rows) * strips},
                         .scratch_bytes = STRIP_ELEMENTS * (2 * SIZE + sizeof(struct tap))};
}

DRIVER(resize, "");
