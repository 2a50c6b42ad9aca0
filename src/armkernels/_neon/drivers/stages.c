// Winograd's stages on their own. An item takes one tile through the fused driver's transforms, a
// panel of channels at a time, and rescales its points between their convention and the published one.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/winograd.h"

enum stage_kind { INPUT_STAGE, FILTER_STAGE, OUTPUT_STAGE };

OWN_OPERANDS(POINT_SCALES = WEIGHTS);

// A stage moves between images and their tiles' points. To FILTER_STAGE, each sample is one tile.
// Each point is scaled on its way to or from `points`.
PLAN_STRUCT(stage_plan, {
    ptrdiff_t kind, tile, kernel, top, left;
    struct images images;
    struct images points; // a row is a point and a pixel is a tile; channels are contiguous
    ptrdiff_t tiles_across;
});

static ptrdiff_t side_of(const struct stage_plan *p) { return p->tile + p->kernel - 1; }

static void rescale(const struct job *job, element *to, ptrdiff_t to_stride, const element *from,
                    ptrdiff_t from_stride, ptrdiff_t channels) {
    ptrdiff_t side = side_of(job->plan);
    for (ptrdiff_t point = 0; point < side * side; point++)
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            vec v = vec_load_upto(from + point * from_stride + c, channels - c);
            vec_store_upto(to + point * to_stride + c,
                           vec_mul(v, vec_splat(((const float *)job->operands[POINT_SCALES])[point])),
                           channels - c);
        }
}

static void to_points(const struct job *job, const struct box *box, element *points, element *scratch) {
    const struct stage_plan *p = job->plan;
    const struct variant *variant = winograd_variant(p->tile, p->kernel);
    struct window window =
        window_read(&(struct source){job->input, &p->images, BORDER_CONSTANT, 0, false}, box, scratch);
    if (p->kind == INPUT_STAGE) {
        variant->input(&(struct input_tiles){.window = window,
                                             .tiles = 1,
                                             .channels = box->channels,
                                             .points = points,
                                             .point_stride = PANEL});
        return;
    }
    element *taps = scratch + window_size(p->kernel, p->kernel, PANEL);
    for (ptrdiff_t tap = 0; tap < p->kernel * p->kernel; tap++)
        copy_elements(taps + tap * PANEL, window.data + tap * window.pixel_stride, box->channels);
    for (ptrdiff_t row = 0; row < side_of(p); row++)
        variant->filter(&(struct filter_panel){taps, 1, points + row * side_of(p) * PANEL, row});
}

static void from_points(const struct job *job, const struct box *box, const element *points,
                        element *scratch) {
    const struct stage_plan *p = job->plan;
    struct sink sink = {job, &p->images, &p->images, false};
    struct output_tiles t = {.points = points,
                             .tiles = 1,
                             .channels = box->channels,
                             .bias = (const lane *)job->bias + box->channel,
                             .clamp = job->epilogue.clamp,
                             .target = target_open(&sink, box, true, scratch)};
    winograd_variant(p->tile, p->kernel)->output(&t);
    target_close(&sink, box, &t.target);
}

static void run_tile(const struct job *job, const struct item *item) {
    const struct stage_plan *p = job->plan;
    const struct images *all = &p->points;
    ptrdiff_t sample = item->index, tile = peel(&sample, all->width), side = side_of(p);
    ptrdiff_t extent = p->kind == INPUT_STAGE ? side : p->kind == FILTER_STAGE ? p->kernel : p->tile;
    struct box box = {.sample = sample,
                      .y = {tile / p->tiles_across * p->tile - p->top, extent, 1},
                      .x = {tile % p->tiles_across * p->tile - p->left, extent, 1}};
    element *points = item->scratch, *scratch = points + round_up(side * side * PANEL, LINE);
    for (; box.channel < all->channels; box.channel += PANEL) {
        ptrdiff_t at = sample * all->sample_stride + tile * all->pixel_stride + box.channel;
        box.channels = min(PANEL, all->channels - box.channel);
        if (p->kind == OUTPUT_STAGE) {
            rescale(job, points, PANEL, (const element *)job->input + at, all->row_stride, box.channels);
            from_points(job, &box, points, scratch);
        } else {
            to_points(job, &box, points, scratch);
            rescale(job, (element *)job->output + at, all->row_stride, points, PANEL, box.channels);
        }
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct stage_plan *p = job->plan;
    const struct images *images = &p->images, *points = &p->points;
    bool to_images = p->kind == OUTPUT_STAGE;
    REQUIRE(images_are_valid(images) && images_are_valid(points) && !job->epilogue.residual_is_late);
    REQUIRE(winograd_variant(p->tile, p->kernel) && points->height == side_of(p) * side_of(p));
    REQUIRE(points->samples == images->samples && points->channels == images->channels);
    REQUIRE(points->channel_stride == 1 && points->width >= p->tiles_across && p->tiles_across >= 1);
    REQUIRE(min(p->top, p->left) >= 0 && max(p->top, p->left) <= (to_images ? 0 : MAX_REACH));
    REQUIRE(!to_images || ((p->tiles_across - 1) * p->tile < images->width &&
                           (points->width - 1) / p->tiles_across * p->tile < images->height));
    needs[INPUT] = images_bytes(to_images ? points : images);
    needs[OUTPUT] = needs[RESIDUAL] = images_bytes(to_images ? images : points);
    needs[POINT_SCALES] = points->height * SIZE;
    needs[BIAS] = to_images ? ((int64_t)images->channels + LANES) * SIZE : 0;
    need_parameters(needs, images->channels);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct stage_plan *p = job->plan;
    return (struct work){.main = {run_tile, p->points.samples * p->points.width},
                         .scratch_bytes = 3 * window_size(side_of(p), side_of(p), PANEL) * SIZE};
}

DRIVER(stage, own_operands, &images_struct);
