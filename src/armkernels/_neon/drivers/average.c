// Means and sums. Short stretches are summed in float32 vectors and their totals in double precision,
// so the error does not grow with the image. A stretch is a power of two long and is summed in pairs, so
// the mean of flat data is exact.
#include "drivers.h"
#include "kernels/transpose.h"

// The input is [plane][pixel][channel], with `stride` between pixels, and the output [plane][channel].
PLAN_STRUCT(average_plan, { ptrdiff_t planes, pixels, channels, stride, block_channels, divides; });

enum {
    STRETCH = 32,       // values summed in float32: at most 3e-7 of relative error
    SHORT_PLANE = 16,   // pixels: with fewer, planes are transposed to fill the lanes
    MAX_CHANNELS = 256, // of an item: a stretch of their pixels fills L1
};

static ptrdiff_t next_stretch(ptrdiff_t left) { return 1 << (31 - __builtin_clz(min(left, STRETCH))); }

// The array has room for twice the count.
INLINE wide sum_in_pairs(wide values[], int count) {
    UNROLL
    for (int i = 0; i < count - 1; i++)
        values[count + i] = wide_add(values[2 * i], values[2 * i + 1]);
    return values[2 * count - 2];
}

INLINE wide sum_run(const element *p, ptrdiff_t stride, int count, ptrdiff_t lanes) {
    wide values[16];
    UNROLL
    for (int i = 0; i < count; i++, p = step(p, stride))
        values[i] = wide_load(p, lanes);
    return sum_in_pairs(values, count);
}

INLINE wide sum_stretch(const element *p, ptrdiff_t stride, ptrdiff_t count, ptrdiff_t lanes) {
    if (count < 8)
        return count == 1   ? sum_run(p, stride, 1, lanes)
               : count == 2 ? sum_run(p, stride, 2, lanes)
                            : sum_run(p, stride, 4, lanes);
    wide sums[2 * STRETCH / 8] = {0};
    for (ptrdiff_t i = 0; i < count / 8; i++)
        sums[i] = sum_run(p + 8 * i * stride, stride, 8, lanes);
    return sum_in_pairs(sums, STRETCH / 8);
}

static double scale_of(const struct average_plan *p) { return p->divides ? 1.0 / p->pixels : 1; }

static ptrdiff_t planes_per_item(const struct average_plan *p) { return ceil_div(ITEM_ELEMENTS, p->pixels); }

static void average_planes(const struct job *job, const struct item *item) {
    const struct average_plan *p = job->plan;
    ptrdiff_t vectors = p->pixels / WIDE_LANES, count = planes_per_item(p), first = item->index * count;
    double scale = scale_of(p);
    for (ptrdiff_t plane = first; plane < min(first + count, p->planes); plane++) {
        const element *values = (const element *)job->input + plane * p->pixels;
        double sum = 0;
        for (ptrdiff_t i = vectors * WIDE_LANES; i < p->pixels; i++)
            sum += values[i];
        for (ptrdiff_t i = 0, length; i < vectors; i += length) {
            length = next_stretch(vectors - i);
            sum += wide_sum(sum_stretch(values + i * WIDE_LANES, WIDE_LANES, length, WIDE_LANES));
        }
        ((element *)job->output)[plane] = (element)(sum * scale);
    }
}

NOINLINE void average_pixels(element *output, const element *input, ptrdiff_t stride, ptrdiff_t channels,
                             const struct average_plan *p) {
    double totals[MAX_CHANNELS], scale = scale_of(p);
    float sums[MAX_CHANNELS];
    memset(totals, 0, channels * sizeof *totals);
    for (ptrdiff_t pixel = 0, count; pixel < p->pixels; pixel += count) {
        const element *values = input + pixel * stride;
        ptrdiff_t c = 0;
        count = next_stretch(p->pixels - pixel);
        for (; c + WIDE_LANES <= channels; c += WIDE_LANES)
            wide_store(sums + c, sum_stretch(values + c, stride, count, WIDE_LANES));
        if (c < channels)
            wide_store(sums + c, sum_stretch(values + c, stride, count, channels - c));
        for (c = 0; c < channels; c++)
            totals[c] += sums[c];
    }
    for (ptrdiff_t c = 0; c < channels; c++)
        output[c] = (element)(totals[c] * scale);
}

static void average_channels(const struct job *job, const struct item *item) {
    const struct average_plan *p = job->plan;
    ptrdiff_t plane = item->index;
    ptrdiff_t first = peel(&plane, ceil_div(p->channels, p->block_channels)) * p->block_channels;
    average_pixels((element *)job->output + plane * p->channels + first,
                   (const element *)job->input + plane * p->pixels * p->stride + first, p->stride,
                   min(p->block_channels, p->channels - first), p);
}

static void average_short_planes(const struct job *job, const struct item *item) {
    const struct average_plan *p = job->plan;
    ptrdiff_t first = item->index * MAX_CHANNELS, planes = min(MAX_CHANNELS, p->planes - first);
    const uint8_t *from = (const uint8_t *)job->input + first * p->pixels * SIZE;
    transpose_block(&(struct transposition){item->scratch, from, MAX_CHANNELS * SIZE, p->pixels * SIZE,
                                            planes, p->pixels},
                    SIZE);
    average_pixels((element *)job->output + first, item->scratch, MAX_CHANNELS, planes, p);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct average_plan *p = job->plan;
    REQUIRE(p->planes >= 1 && p->pixels >= 1 && p->channels >= 1 && p->stride >= p->channels);
    REQUIRE(1 <= p->block_channels && p->block_channels <= MAX_CHANNELS);
    needs[INPUT] = (((int64_t)p->planes * p->pixels - 1) * p->stride + p->channels) * SIZE;
    needs[OUTPUT] = (int64_t)p->planes * p->channels * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct average_plan *p = job->plan;
    if (p->stride == 1 && p->pixels < SHORT_PLANE)
        return (struct work){.main = {average_short_planes, ceil_div(p->planes, MAX_CHANNELS)},
                             .scratch_bytes = SHORT_PLANE * MAX_CHANNELS * SIZE};
    if (p->stride == 1)
        return (struct work){.main = {average_planes, ceil_div(p->planes, planes_per_item(p))}};
    return (struct work){.main = {average_channels, p->planes * ceil_div(p->channels, p->block_channels)}};
}

DRIVER(average, "");
