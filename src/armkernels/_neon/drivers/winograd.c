// Fused Winograd convolution. A block of tiles is transformed into points; then, for one panel of
// output channels at a time, each point is one GEMM, and the products are transformed into outputs.
//
//   points    [point][tile][input channel]
//   weights   [panel][point][input channel][output channel]
//     plain   [panel][input channel][tap][output channel]
//   products  [panel][tile][point][output channel]
//
// Plain weights are a quarter of the size for F(4,3). Where weights come from DRAM, transforming
// them in the cache costs less than reading them transformed. The sums are the same, bit for bit.
#include "kernels/winograd.h"

#include "conv.h"

enum {
    RUN_PIXELS = 64, // the width of a run of tiles: NCHW is then read four cache lines at a time
    WINDOW_ELEMENTS = L1_BYTES / SIZE, // what a run's window aims at
    SHARED_ITEMS = 2,                  // a thread's share of the items that fill a shared block
};

// The tiles along one axis. Point 0 reaches only a tile's first output, and infinity only its last,
// so a tile that overhangs the image skips those products. Where the tiles overhang by two or more,
// they start one pixel early, and both ends gain: 14x14 takes 16% fewer products with F(4,3).
struct tiling {
    ptrdiff_t count, early;
    bool overhangs;
};

static struct tiling tiling_of(ptrdiff_t size, ptrdiff_t tile) {
    ptrdiff_t count = ceil_div(size, tile), overhang = count * tile - size;
    return (struct tiling){count, overhang >= 2, overhang >= 1};
}

enum { AT_ZERO, BETWEEN, AT_INFINITY, PLACES }; // of a point, along one axis

static bool needs(const struct tiling *tiling, ptrdiff_t tile, int place) {
    return place == AT_ZERO ? tile > 0 || !tiling->early
                            : place == BETWEEN || tile < tiling->count - 1 || !tiling->overhangs;
}

// What follows from a plan. The last fields are offsets into an item's scratch.
struct shape {
    const struct variant *variant;
    ptrdiff_t side, points, tiles;
    struct tiling down, across;
    ptrdiff_t run_tiles, window_channels;
    ptrdiff_t point_tile_stride, point_stride, product_tile_stride;
    int64_t panel_products, expanded, window, tables, own_points;
};

static struct shape shape_of(const struct conv_plan *p) {
    struct shape s = {.variant = winograd_variant(p->tile, p->y.kernel),
                      .side = p->tile + p->y.kernel - 1,
                      .down = tiling_of(p->output.height, p->tile),
                      .across = tiling_of(p->output.width, p->tile)};
    s.points = s.side * s.side;
    s.tiles = p->output.samples * s.down.count * s.across.count;
    s.run_tiles = min(RUN_PIXELS / p->tile, s.across.count);
    ptrdiff_t run_pixels = s.run_tiles * p->tile + p->y.kernel - 1;
    s.window_channels = max(1, WINDOW_ELEMENTS / LINE / (s.side * run_pixels)) * LINE;
    s.point_tile_stride = round_up(p->input.channels, POINT_LANES) * POINT_WIDTH;
    s.point_stride = odd_lines(p->block_tiles * s.point_tile_stride);
    s.product_tile_stride = odd_lines(s.points * PRODUCT_ROW);
    s.panel_products = (int64_t)p->block_tiles * s.product_tile_stride;
    s.expanded = p->block_channels / POINT_PANEL * s.panel_products;
    s.window =
        s.expanded + (p->expand_weights ? ROOM_FOR(p->pass_channels * s.side * POINT_ROW, element) : 0);
    s.tables = s.window + window_size(s.side, run_pixels, max(s.window_channels, POINT_PANEL));
    s.own_points = s.tables + ROOM_FOR(2 * PLACES * PLACES * p->block_tiles, ptrdiff_t);
    return s;
}

// The tiles that need the points at one pair of places: the rows of those points' GEMMs.
struct rows {
    ptrdiff_t count, *in_points, *in_products;
};

struct block {
    const struct job *job;
    const struct conv_plan *plan;
    struct shape shape;
    ptrdiff_t first, count; // of tiles, which are numbered through the whole batch
    element *points, *scratch;
    struct rows rows[PLACES][PLACES];
};

static void open_block(struct block *b, const struct job *job, const struct item *item) {
    const struct conv_plan *p = b->plan = job->plan;
    b->job = job;
    b->shape = shape_of(p);
    b->first = (p->sharers ? item->round : item->index) * p->block_tiles;
    b->count = min(p->block_tiles, b->shape.tiles - b->first);
    b->scratch = item->scratch;
    b->points = p->sharers ? item->shared : b->scratch + b->shape.own_points;
}

static void list_rows(struct block *b) {
    const struct shape *s = &b->shape;
    ptrdiff_t *table = (ptrdiff_t *)(b->scratch + s->tables), index = b->first;
    ptrdiff_t first_x = peel(&index, s->across.count), first_y = peel(&index, s->down.count);
    for (int i = 0; i < PLACES; i++)
        for (int j = 0; j < PLACES; j++, table += 2 * b->count) {
            struct rows rows = {0, table, table + b->count};
            for (ptrdiff_t tile = 0, y = first_y, x = first_x; tile < b->count; tile++) {
                rows.in_points[rows.count] = tile * s->point_tile_stride;
                rows.in_products[rows.count] = tile * s->product_tile_stride;
                rows.count += needs(&s->down, y, i) && needs(&s->across, x, j);
                if (++x == s->across.count)
                    x = 0, y = y + 1 == s->down.count ? 0 : y + 1;
            }
            b->rows[i][j] = rows;
        }
}

// The next run of tiles in one row, from the block's `tile` on: its box of outputs, or with a `halo`
// its box of inputs. NHWC's runs end at the image's border, so that the rest need no copy.
static ptrdiff_t next_run(struct box *box, const struct block *b, ptrdiff_t tile, bool halo) {
    const struct conv_plan *p = b->plan;
    const struct shape *s = &b->shape;
    const struct images *image = halo ? &p->input : &p->output;
    ptrdiff_t index = b->first + tile, column = peel(&index, s->across.count),
              row = peel(&index, s->down.count);
    ptrdiff_t side = halo ? s->side : p->tile;
    ptrdiff_t y = row * p->tile - s->down.early - (halo ? p->y.before : 0);
    ptrdiff_t x = column * p->tile - s->across.early - (halo ? p->x.before : 0);
    ptrdiff_t tiles = min(min(s->run_tiles, s->across.count - column), b->count - tile);
    if (image->channel_stride == 1 && y >= 0 && y + side <= image->height)
        tiles = alike_windows(x, p->tile, side, tiles, image->width);
    box->sample = index;
    box->y = (struct span){y, side, 1};
    box->x = (struct span){x, (tiles - 1) * p->tile + side, 1};
    return tiles;
}

static void transform_inputs(const struct block *b, ptrdiff_t first_channel, ptrdiff_t end_channel) {
    const struct shape *s = &b->shape;
    struct source source = source_of(b->job);
    struct box box;
    for (ptrdiff_t tile = 0, tiles; tile < b->count; tile += tiles) {
        tiles = next_run(&box, b, tile, true);
        for (box.channel = first_channel; box.channel < end_channel; box.channel += box.channels) {
            box.channels = min(s->window_channels, end_channel - box.channel);
            s->variant->input(&(struct input_tiles){
                .window = window_read(&source, &box, b->scratch + s->window),
                .tiles = tiles,
                .channels = box.channels,
                .points = b->points + tile * s->point_tile_stride + box.channel * POINT_WIDTH,
                .point_stride = s->point_stride,
                .tile_stride = s->point_tile_stride});
        }
    }
}

static int place_of(ptrdiff_t i, ptrdiff_t side) {
    return i == 0 ? AT_ZERO : i == side - 1 ? AT_INFINITY : BETWEEN;
}

// Adds the products of some input channels to one panel's.
struct pass {
    ptrdiff_t channel, channels, columns;
    const element *weights;  // from that channel on
    const element *upcoming; // plain weights to fetch meanwhile, as many as these
    element *products;
};

static void multiply_points(const struct block *b, const struct pass *pass) {
    const struct conv_plan *p = b->plan;
    const struct shape *s = &b->shape;
    element *expanded = b->scratch + s->expanded;
    ptrdiff_t stride = p->expand_weights ? POINT_ROW : p->input.channels * POINT_ROW;
    ptrdiff_t fetched =
        p->expand_weights ? pass->channels * p->y.kernel * p->y.kernel * POINT_PANEL / s->points : 0;
    struct gemm g = {.columns = pass->columns,
                     .a = b->points,
                     .runs = &pass->channel,
                     .run_count = 1,
                     .run_length = pass->channels,
                     .b = pass->weights,
                     .b_stride = p->expand_weights ? s->side * POINT_ROW : POINT_ROW,
                     .c = pass->products};
    const element *upcoming = pass->upcoming;
    for (ptrdiff_t i = 0; i < s->side; i++) {
        if (p->expand_weights) {
            s->variant->filter(&(struct filter_panel){pass->weights, pass->channels, expanded, i});
            g.b = expanded;
        }
        for (ptrdiff_t j = 0; j < s->side; j++, g.a += s->point_stride, g.b += stride, g.c += PRODUCT_ROW) {
            const struct rows *rows = &b->rows[place_of(i, s->side)][place_of(j, s->side)];
            for (ptrdiff_t k = 0; k < fetched; k += LINE)
                __builtin_prefetch(upcoming + k, 0, 2);
            upcoming += fetched;
            g.rows = rows->count;
            g.a_rows = rows->in_points;
            g.c_rows = g.addend_rows = rows->in_products;
            g.addend = pass->channel > 0 ? g.c : NULL;
            point_gemm(&g);
        }
    }
}

static void transform_outputs(const struct block *b, ptrdiff_t channel, const element *products) {
    const struct shape *s = &b->shape;
    struct sink sink = sink_of(b->job);
    struct box box = {.channel = channel, .channels = min(POINT_PANEL, b->plan->output.channels - channel)};
    for (ptrdiff_t tile = 0, tiles; tile < b->count; tile += tiles) {
        tiles = next_run(&box, b, tile, false);
        struct output_tiles t = {.points = products + tile * s->product_tile_stride,
                                 .tile_stride = s->product_tile_stride,
                                 .tiles = tiles,
                                 .channels = box.channels,
                                 .bias = (const lane *)b->job->bias + box.channel,
                                 .clamp = b->job->epilogue.clamp,
                                 .rescale = rescale_of(b->job, box.channel),
                                 .target = target_open(&sink, &box, true, b->scratch + s->window)};
        s->variant->output(&t);
        target_close(&sink, &box, &t.target);
    }
}

// A block of output channels. Its panels take each pass together, so the points are read once for all.
static void compute_channels(const struct block *b, ptrdiff_t first) {
    const struct conv_plan *p = b->plan;
    const element *weights = b->job->weights;
    ptrdiff_t end = min(first + p->block_channels, p->output.channels), depth = p->input.channels;
    ptrdiff_t channel_size = p->y.kernel * p->y.kernel * POINT_PANEL;
    for (struct pass pass = {0}; pass.channel < depth; pass.channel += pass.channels) {
        pass.channels = p->expand_weights ? min(p->pass_channels, depth - pass.channel) : depth;
        pass.products = b->scratch;
        for (ptrdiff_t k = first; k < end; k += POINT_PANEL, pass.products += b->shape.panel_products) {
            bool last = k + POINT_PANEL >= end;
            pass.columns = round_up(min(POINT_PANEL, end - k), LANES);
            pass.weights = weights + k * p->filter_size + pass.channel * channel_size;
            pass.upcoming =
                pass.weights + (!last ? POINT_PANEL * p->filter_size : pass.channels * channel_size);
            if (last && pass.channel + pass.channels < depth)
                pass.upcoming -= (k - first) * p->filter_size;
            multiply_points(b, &pass);
            if (pass.channel + pass.channels == depth)
                transform_outputs(b, k, pass.products);
        }
    }
}

static void run_own_block(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    list_rows(&b);
    transform_inputs(&b, 0, b.plan->input.channels);
    for (ptrdiff_t channel = 0; channel < b.plan->output.channels; channel += b.plan->block_channels)
        compute_channels(&b, channel);
}

static ptrdiff_t channels_per_filler(const struct conv_plan *p) {
    return round_up(ceil_div(p->input.channels, SHARED_ITEMS * p->sharers), LINE / POINT_WIDTH);
}

static void fill_shared_block(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    ptrdiff_t channels = channels_per_filler(b.plan), first = item->index * channels;
    transform_inputs(&b, first, min(first + channels, b.plan->input.channels));
}

static void run_shared_channels(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    list_rows(&b);
    compute_channels(&b, item->index * b.plan->block_channels);
}

struct work winograd_work(const struct job *job) {
    const struct conv_plan *p = job->plan;
    struct shape s = shape_of(p);
    ptrdiff_t blocks = ceil_div(s.tiles, p->block_tiles);
    int64_t points = (int64_t)s.points * s.point_stride;
    if (!p->sharers)
        return (struct work){.main = {run_own_block, blocks},
                             .scratch_bytes = (s.own_points + points) * SIZE};
    return (struct work){.extra_rounds = blocks - 1,
                         .prepare = {fill_shared_block, ceil_div(p->input.channels, channels_per_filler(p))},
                         .main = {run_shared_channels, ceil_div(p->output.channels, p->block_channels)},
                         .scratch_bytes = s.own_points * SIZE,
                         .shared_bytes = points * SIZE};
}
