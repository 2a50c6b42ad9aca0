// Winograd's stages on their own. An item takes one tile through the fused driver's transforms, a
// panel of channels at a time, and rescales its points between their convention and the published one.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/winograd.h"

static ptrdiff_t side_of(const struct stage_plan *p) { return p->tile + p->kernel - 1; }

static void rescale(const struct stage *stage, float *to, ptrdiff_t to_stride, const float *from,
                    ptrdiff_t from_stride, ptrdiff_t channels) {
    ptrdiff_t side = side_of(&stage->plan);
    for (ptrdiff_t point = 0; point < side * side; point++)
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            vec v = vec_load_upto(from + point * from_stride + c, channels - c);
            vec_store_upto(to + point * to_stride + c, vec_mul(v, vec_splat(stage->scales[point])),
                           channels - c);
        }
}

static void to_points(const struct stage *stage, const struct box *box, float *points, float *scratch) {
    const struct stage_plan *p = &stage->plan;
    const struct variant *variant = winograd_variant(p->tile, p->kernel);
    struct window window =
        window_read(&(struct source){stage->input, &p->images, PAD_CONSTANT, 0}, box, scratch);
    if (p->kind == INPUT_STAGE) {
        variant->input(&(struct input_tiles){window, 1, box->channels, points, PANEL, 0});
        return;
    }
    float *taps = scratch + window_floats(p->kernel, p->kernel, PANEL);
    for (ptrdiff_t tap = 0; tap < p->kernel * p->kernel; tap++)
        copy_floats(taps + tap * PANEL, window.data + tap * window.pixel_stride, box->channels);
    variant->filter(&(struct filter_panel){taps, 1, box->channels, points, PANEL});
}

static void from_points(const struct stage *stage, const struct box *box, const float *points,
                        float *scratch) {
    const struct stage_plan *p = &stage->plan;
    const struct output *output = &stage->output;
    struct output_tiles t = {.points = points,
                             .tiles = 1,
                             .channels = box->channels,
                             .bias = output->bias + box->channel,
                             .clamp = output->activation.clamp,
                             .target = target_open(output, &p->images, box, true, scratch)};
    winograd_variant(p->tile, p->kernel)->output(&t);
    target_close(output, &p->images, box, &t.target);
}

static void run_tile(const void *job, const struct item *item) {
    const struct stage *stage = job;
    const struct stage_plan *p = &stage->plan;
    const struct layout *all = &p->points;
    ptrdiff_t sample = item->index, tile = peel(&sample, all->width), side = side_of(p);
    ptrdiff_t extent = p->kind == INPUT_STAGE ? side : p->kind == FILTER_STAGE ? p->kernel : p->tile;
    struct box box = {.sample = sample,
                      .y = {tile / p->tiles_across * p->tile - p->top, extent, 1},
                      .x = {tile % p->tiles_across * p->tile - p->left, extent, 1}};
    float *points = item->scratch, *scratch = points + round_up(side * side * PANEL, LINE);
    for (; box.channel < all->channels; box.channel += PANEL) {
        ptrdiff_t at = sample * all->sample_stride + tile * all->pixel_stride + box.channel;
        box.channels = min(PANEL, all->channels - box.channel);
        if (p->kind == OUTPUT_STAGE) {
            rescale(stage, points, PANEL, stage->input + at, all->row_stride, box.channels);
            from_points(stage, &box, points, scratch);
        } else {
            to_points(stage, &box, points, scratch);
            rescale(stage, stage->output.data + at, all->row_stride, points, PANEL, box.channels);
        }
    }
}

struct work stage_work(const struct stage *stage) {
    const struct stage_plan *p = &stage->plan;
    return (struct work){.job = stage,
                         .threads = p->threads,
                         .main = {run_tile, p->points.samples * p->points.width},
                         .scratch_floats = 3 * window_floats(side_of(p), side_of(p), PANEL)};
}
