#include "kernels/outliers.h"

#include "kernels/gemm.h"

enum { MAX_OUTPUTS = (MAX_TILE_SIDE - 2) * (MAX_TILE_SIDE - 2) };

static struct window read_channels(const struct tile *t, struct box *box, ptrdiff_t first) {
    *box = t->pixels;
    box->channel = first, box->channels = min(t->window_channels, t->pixels.channels - first);
    return window_read(t->source, box, t->window);
}

static float energy_of(const element *pixel, ptrdiff_t channels) {
    wide sum = wide_zero();
    for (ptrdiff_t c = 0; c < channels; c += WIDE_LANES) {
        wide x = wide_load(pixel + c, channels - c);
        sum = wide_madd(sum, x, x);
    }
    return wide_sum(sum);
}

static float sum_square(float energies[][MAX_TILE_SIDE], ptrdiff_t top, ptrdiff_t left, ptrdiff_t side) {
    float sum = 0;
    for (ptrdiff_t y = top; y < top + side; y++)
        for (ptrdiff_t x = left; x < left + side; x++)
            sum += energies[y][x];
    return sum;
}

bool has_outlier(const struct tile *t) {
    float energies[MAX_TILE_SIDE][MAX_TILE_SIDE] = {0};
    struct box box;
    for (ptrdiff_t channel = 0; channel < t->pixels.channels; channel += box.channels) {
        struct window w = read_channels(t, &box, channel);
        for (ptrdiff_t y = 0; y < box.y.count; y++)
            for (ptrdiff_t x = 0; x < box.x.count; x++)
                energies[y][x] += energy_of(w.data + y * w.row_stride + x * w.pixel_stride, box.channels);
    }
    float whole = sum_square(energies, 0, 0, t->pixels.y.count);
    bool even = whole < INFINITY;
    for (ptrdiff_t y = 0; even && y < t->outputs.y.count; y++)
        for (ptrdiff_t x = 0; x < t->outputs.x.count; x++)
            even &= whole <= UNEVEN_ENERGY * sum_square(energies, t->top + y, t->left + x, t->kernel);
    return !even;
}

// A pass of the GEMM for each tap. None is the last, so the sums stay in the carry.
static void sum_taps(total sums[], const struct tile *t, const element *taps) {
    ptrdiff_t columns = t->outputs.x.count, area = t->kernel * t->kernel;
    ptrdiff_t a_rows[MAX_OUTPUTS], c_rows[MAX_OUTPUTS], start;
    element partial[MAX_OUTPUTS * PANEL];
    struct gemm g = {.rows = t->outputs.y.count * columns,
                     .columns = PANEL,
                     .a_rows = a_rows,
                     .runs = &start,
                     .run_count = 1,
                     .b_stride = area * PANEL,
                     .c = partial,
                     .c_rows = c_rows,
                     .pauses = true,
                     .carry = sums,
                     .carry_rows = c_rows};
    struct box box;
    for (ptrdiff_t channel = 0; channel < t->pixels.channels; channel += box.channels) {
        struct window w = read_channels(t, &box, channel);
        for (ptrdiff_t i = 0; i < g.rows; i++) {
            a_rows[i] = (t->top + i / columns) * w.row_stride + (t->left + i % columns) * w.pixel_stride;
            c_rows[i] = i * PANEL;
        }
        g.a = w.data, g.run_length = box.channels;
        for (ptrdiff_t tap = 0; tap < area; tap++, g.resumes = true) {
            start = tap / t->kernel * w.row_stride + tap % t->kernel * w.pixel_stride;
            g.b = taps + (channel * area + tap) * PANEL;
            gemm(&g);
        }
    }
}

void convolve_tile(const struct tile *t, const element *taps, float gain, const struct sink *sink) {
    total sums[MAX_OUTPUTS * PANEL], *sum = sums;
    sum_taps(sums, t, taps);
    const struct box *box = &t->outputs;
    const struct clamp clamp = sink->job->epilogue.clamp;
    const lane *bias = (const lane *)sink->job->bias + box->channel;
    struct target to = target_open(sink, box, false, t->window);
    for (ptrdiff_t y = 0; y < box->y.count; y++)
        for (ptrdiff_t x = 0; x < box->x.count; x++, sum += PANEL)
            for (ptrdiff_t c = 0; c < box->channels; c++) {
                float result = sum[c] * gain + bias[c];
                if (to.addend.data)
                    result += to.addend.data[y * to.addend.row_stride + x * to.addend.pixel_stride + c];
                to.data[y * to.row_stride + x * to.pixel_stride + c] =
                    (element)clamped_number(result, &clamp);
            }
    target_close(sink, box, &to);
}
