// Global averages. Short stretches are summed in vectors and their totals in double precision, so
// the error does not grow with the image.
#include "drivers.h"
#include "simd/vector.h"

enum {
    STRETCH = 16,         // values summed in float32: at most 5e-7 of relative error
    BLOCK_CHANNELS = 256, // of an item in NHWC: a stretch of their pixels takes half of L1
};

INLINE vec sum_stretch(const float *p, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t lanes) {
    vec sums[2] = {vec_splat(0), count % 2 ? vec_load_upto(p + (count - 1) * stride, lanes) : vec_splat(0)};
    for (ptrdiff_t i = 0; i + 1 < count; i += 2) { // two sums, to halve the wait for each addition
        sums[0] = vec_add(sums[0], vec_load_upto(p + i * stride, lanes));
        sums[1] = vec_add(sums[1], vec_load_upto(p + (i + 1) * stride, lanes));
    }
    return vec_add(sums[0], sums[1]);
}

static ptrdiff_t planes_per_item(const struct resample_plan *p) {
    return ceil_div(ITEM_FLOATS, p->height * p->width);
}

static void average_planes(const void *job, const struct item *item) {
    const struct resample *r = job;
    ptrdiff_t size = r->plan.height * r->plan.width, vectors = size / LANES;
    ptrdiff_t count = planes_per_item(&r->plan), first = item->index * count;
    double scale = 1.0 / size;
    for (ptrdiff_t plane = first; plane < min(first + count, r->plan.planes); plane++) {
        const float *values = r->input + plane * size;
        double total = vec_sum(vec_load_part(values + vectors * LANES, size % LANES));
        for (ptrdiff_t i = 0; i < vectors; i += STRETCH)
            total += vec_sum(sum_stretch(values + i * LANES, LANES, min(STRETCH, vectors - i), LANES));
        r->output[plane] = (float)(total * scale);
    }
}

static void average_channels(const void *job, const struct item *item) {
    const struct resample *r = job;
    ptrdiff_t size = r->plan.height * r->plan.width, stride = r->plan.channels, sample = item->index;
    ptrdiff_t first = peel(&sample, ceil_div(stride, BLOCK_CHANNELS)) * BLOCK_CHANNELS;
    ptrdiff_t channels = min(BLOCK_CHANNELS, stride - first);
    double totals[BLOCK_CHANNELS] = {0}, scale = 1.0 / size;
    float sums[BLOCK_CHANNELS];
    for (ptrdiff_t pixel = 0; pixel < size; pixel += STRETCH) {
        const float *values = r->input + (sample * size + pixel) * stride + first;
        ptrdiff_t count = min(STRETCH, size - pixel), c = 0;
        for (; c + LANES <= channels; c += LANES)
            vec_store(sums + c, sum_stretch(values + c, stride, count, LANES));
        if (c < channels)
            vec_store(sums + c, sum_stretch(values + c, stride, count, channels - c));
        for (c = 0; c < channels; c++)
            totals[c] += sums[c];
    }
    for (ptrdiff_t c = 0; c < channels; c++)
        r->output[sample * stride + first + c] = (float)(totals[c] * scale);
}

struct work global_average_work(const struct resample *r) {
    const struct resample_plan *p = &r->plan;
    struct phase phase =
        p->channels == 1
            ? (struct phase){average_planes, ceil_div(p->planes, planes_per_item(p))}
            : (struct phase){average_channels, p->planes * ceil_div(p->channels, BLOCK_CHANNELS)};
    return (struct work){r, p->threads, .main = phase};
}
