// Fused Winograd convolution. A block of tiles is transformed into points; then, for one panel of
// output channels at a time, each point is one GEMM, and the products are transformed into outputs.
//
//   points    [point][tile][input channel]
//   weights   [panel][point][input channel][output channel], with the plain ones after each panel's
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
    int64_t panel_products, expanded, window, tables, outliers, own_points, points_size, energies_size;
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
    s.outliers = s.tables + ROOM_FOR(2 * PLACES * PLACES * p->block_tiles, ptrdiff_t);
    s.own_points = s.outliers + ROOM_FOR(p->block_tiles, bool);
    s.points_size = (int64_t)s.points * s.point_stride;
    s.energies_size = FLOATING ? ROOM_FOR(p->block_tiles, struct energies) : 0;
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
    ptrdiff_t first, count;    // of tiles, which are numbered through the whole batch
    element *points, *scratch; // the points are followed by the energies that each filler noted
    bool *outliers;            // NULL, or whether each tile has one
    struct rows rows[PLACES][PLACES];
};

static void open_block(struct block *b, const struct job *job, const struct item *item) {
    const struct conv_plan *p = b->plan = job->plan;
    b->job = job;
    b->shape = shape_of(p);
    b->first = (p->sharers ? item->round : item->index) * p->block_tiles;
    b->count = min(p->block_tiles, b->shape.tiles - b->first);
    b->scratch = item->scratch, b->outliers = NULL;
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
static ptrdiff_t next_run(struct box *box, const struct block *b, ptrdiff_t tile, ptrdiff_t most, bool halo) {
    const struct conv_plan *p = b->plan;
    const struct shape *s = &b->shape;
    const struct images *image = halo ? &p->input : &p->output;
    ptrdiff_t index = b->first + tile, column = peel(&index, s->across.count),
              row = peel(&index, s->down.count);
    ptrdiff_t side = halo ? s->side : p->tile;
    ptrdiff_t y = row * p->tile - s->down.early - (halo ? p->y.before : 0);
    ptrdiff_t x = column * p->tile - s->across.early - (halo ? p->x.before : 0);
    ptrdiff_t tiles = min(min(s->run_tiles, s->across.count - column), most);
    if (image->channel_stride == 1 && y >= 0 && y + side <= image->height)
        tiles = alike_windows(x, p->tile, side, tiles, image->width);
    box->sample = index;
    box->y = (struct span){y, side, 1};
    box->x = (struct span){x, (tiles - 1) * p->tile + side, 1};
    return tiles;
}

static ptrdiff_t channels_per_filler(const struct conv_plan *p) {
    return p->sharers ? round_up(ceil_div(p->input.channels, SHARED_ITEMS * p->sharers), LINE / POINT_WIDTH)
                      : p->input.channels;
}

static ptrdiff_t filler_count(const struct conv_plan *p) {
    return ceil_div(p->input.channels, channels_per_filler(p));
}

static struct energies *energies_of(const struct block *b, ptrdiff_t filler) {
    return (struct energies *)(b->points + b->shape.points_size + filler * b->shape.energies_size);
}

static void transform_inputs(const struct block *b, ptrdiff_t filler) {
    const struct shape *s = &b->shape;
    ptrdiff_t share = channels_per_filler(b->plan), first_channel = filler * share;
    ptrdiff_t end_channel = min(first_channel + share, b->plan->input.channels);
    struct energies *energies = FLOATING && b->plan->stays_local ? energies_of(b, filler) : NULL;
    if (energies)
        memset(energies, 0, b->count * sizeof *energies);
    struct source source = source_of(b->job);
    struct box box;
    for (ptrdiff_t tile = 0, tiles; tile < b->count; tile += tiles) {
        tiles = next_run(&box, b, tile, b->count - tile, true);
        for (box.channel = first_channel; box.channel < end_channel; box.channel += box.channels) {
            box.channels = min(s->window_channels, end_channel - box.channel);
            s->variant->input(&(struct input_tiles){
                .window = window_read(&source, &box, b->scratch + s->window),
                .tiles = tiles,
                .channels = box.channels,
                .points = b->points + tile * s->point_tile_stride + box.channel * POINT_WIDTH,
                .point_stride = s->point_stride,
                .tile_stride = s->point_tile_stride,
                .energies = energies ? energies + tile : NULL,
                .box = &box,
                .images = source.images});
        }
    }
}

static struct span clipped(struct span s, ptrdiff_t size) {
    return (struct span){max(s.start, 0), min(s.start + s.count, size) - max(s.start, 0), 1};
}

static struct tile tile_at(const struct block *b, ptrdiff_t index, const struct source *source) {
    const struct conv_plan *p = b->plan;
    struct tile t = {.source = source,
                     .pixels.channels = p->input.channels,
                     .kernel = p->y.kernel,
                     .window = b->scratch + b->shape.window,
                     .window_channels = b->shape.window_channels};
    next_run(&t.pixels, b, index, 1, true), next_run(&t.outputs, b, index, 1, false);
    t.top = max(0, -t.outputs.y.start), t.left = max(0, -t.outputs.x.start);
    t.outputs.y = clipped(t.outputs.y, p->output.height), t.outputs.x = clipped(t.outputs.x, p->output.width);
    return t;
}

static bool meets_only_padding(const struct axis *axis, ptrdiff_t size, ptrdiff_t outputs) {
    return axis->before >= axis->kernel || outputs - axis->before > size;
}

static void find_outliers(struct block *b) {
    const struct conv_plan *p = b->plan;
    if (!FLOATING || !p->stays_local)
        return;
    bool probed = !meets_only_padding(&p->y, p->input.height, p->output.height) &&
                  !meets_only_padding(&p->x, p->input.width, p->output.width);
    struct source source = source_of(b->job);
    bool *found = (bool *)(b->scratch + b->shape.outliers);
    for (ptrdiff_t i = 0, fillers = filler_count(p); i < b->count; i++) {
        struct energies sum = energies_of(b, 0)[i];
        for (ptrdiff_t filler = 1; filler < fillers; filler++) {
            const struct energies *part = energies_of(b, filler) + i;
            sum.tile += part->tile;
            for (int k = 0; k < PROBES; k++)
                sum.probes[k] += part->probes[k];
        }
        found[i] = false;
        if (probed && is_surely_even(&sum))
            continue;
        struct tile tile = tile_at(b, i, &source);
        if ((found[i] = has_outlier(&tile)))
            b->outliers = found;
    }
}

static void convolve_directly(const struct block *b, ptrdiff_t index, const struct box *panel) {
    const struct conv_plan *p = b->plan;
    struct source source = source_of(b->job);
    struct sink sink = sink_of(b->job);
    struct tile tile = tile_at(b, index, &source);
    tile.outputs.channel = panel->channel, tile.outputs.channels = panel->channels;
    const element *end = (const element *)b->job->weights + (panel->channel + POINT_PANEL) * p->filter_size;
    const element *taps = end - p->input.channels * p->y.kernel * p->y.kernel * POINT_PANEL;
    if (FLOATING)
        convolve_tile(&tile, taps, b->shape.variant->gain(), &sink);
}

// How many tiles from `first` on have no outlier.
static ptrdiff_t even_tiles(const struct block *b, ptrdiff_t first) {
    ptrdiff_t end = b->outliers ? first : b->count;
    while (end < b->count && !b->outliers[end])
        end++;
    return end - first;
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
    struct gemm g = {.a = b->points,
                     .runs = &pass->channel,
                     .run_count = 1,
                     .run_length = pass->channels,
                     .b = pass->weights,
                     .b_stride = p->expand_weights ? s->side * POINT_ROW : POINT_ROW,
                     .panel_stride = stride,
                     .c = pass->products,
                     .a_panel_stride = s->point_stride,
                     .upcoming = p->expand_weights ? pass->upcoming : NULL,
                     .upcoming_per_panel =
                         pass->channels * p->y.kernel * p->y.kernel * POINT_PANEL / s->points};
    const bool joins = FLOATING && pass->columns == POINT_PANEL;
    for (ptrdiff_t i = 0; i < s->side; i++) {
        if (p->expand_weights) {
            s->variant->filter(&(struct filter_panel){pass->weights, pass->channels, expanded, i});
            g.b = expanded;
        }
        // Neighbouring points that the same tiles need are the panels of one product.
        const struct rows *in_row = b->rows[place_of(i, s->side)];
        for (ptrdiff_t j = 0, count; j < s->side; j += count) {
            const struct rows *rows = &in_row[place_of(j, s->side)];
            const bool is_between = joins && rows->count == in_row[BETWEEN].count;
            count = is_between ? s->side - j - (in_row[AT_INFINITY].count != rows->count) : 1;
            g.rows = rows->count;
            g.columns = count * pass->columns;
            g.a_rows = rows->in_points;
            g.c_rows = g.addend_rows = rows->in_products;
            g.addend = pass->channel > 0 ? g.c : NULL;
            point_gemm(&g);
            g.a += count * s->point_stride, g.b += count * stride, g.c += count * PRODUCT_ROW;
            g.upcoming = g.upcoming ? g.upcoming + count * g.upcoming_per_panel : NULL;
        }
    }
}

static void transform_outputs(const struct block *b, ptrdiff_t channel, const element *products) {
    const struct shape *s = &b->shape;
    struct sink sink = sink_of(b->job);
    struct box box = {.channel = channel, .channels = min(POINT_PANEL, b->plan->output.channels - channel)};
    for (ptrdiff_t tile = 0, tiles; tile < b->count; tile += tiles) {
        if (!(tiles = even_tiles(b, tile))) {
            convolve_directly(b, tile++, &box);
            continue;
        }
        tiles = next_run(&box, b, tile, tiles, false);
        bool overflowed[RUN_PIXELS / 2] = {0};
        struct output_tiles t = {.points = products + tile * s->product_tile_stride,
                                 .tile_stride = s->product_tile_stride,
                                 .tiles = tiles,
                                 .channels = box.channels,
                                 .bias = (const lane *)b->job->bias + box.channel,
                                 .clamp = b->job->epilogue.clamp,
                                 .rescale = rescale_of(b->job, box.channel),
                                 .target = target_open(&sink, &box, true, b->scratch + s->window),
                                 .overflowed = overflowed};
        s->variant->output(&t);
        target_close(&sink, &box, &t.target);
        // float16 is only in networks, where the residual is never the output, and so is still there.
        for (ptrdiff_t i = 0; SIZE == 2 && b->plan->stays_local && i < tiles; i++)
            if (overflowed[i])
                convolve_directly(b, tile + i, &box);
    }
}

// A block of output channels. Its panels take each pass together, so the points are read once for all.
// The block that this thread is likely to take after it starts at `next`.
static void compute_channels(const struct block *b, ptrdiff_t first, ptrdiff_t next) {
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
            if (!last)
                pass.upcoming = pass.weights + POINT_PANEL * p->filter_size;
            else if (pass.channel + pass.channels < depth)
                pass.upcoming = pass.weights + pass.channels * channel_size - (k - first) * p->filter_size;
            else
                pass.upcoming = weights + (0 < next && next < p->output.channels ? next : 0) * p->filter_size;
            multiply_points(b, &pass);
            if (pass.channel + pass.channels == depth)
                transform_outputs(b, k, pass.products);
        }
    }
}

static void compute_range(const struct block *b, ptrdiff_t first, ptrdiff_t end, ptrdiff_t next) {
    end = min(end, b->plan->output.channels);
    for (ptrdiff_t step = b->plan->block_channels; first < end; first += step)
        compute_channels(b, first, first + step < end ? first + step : next);
}

static void run_own_block(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    list_rows(&b);
    transform_inputs(&b, 0);
    find_outliers(&b);
    compute_range(&b, 0, b.plan->output.channels, 0);
}

static void fill_shared_block(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    transform_inputs(&b, item->index);
}

// Whole cache lines of the output, so that each has one writer.
static ptrdiff_t channels_per_sharer(const struct conv_plan *p) { return round_up(LINE, p->block_channels); }

static void run_shared_channels(const struct job *job, const struct item *item) {
    struct block b;
    open_block(&b, job, item);
    list_rows(&b);
    find_outliers(&b);
    ptrdiff_t share = channels_per_sharer(b.plan), first = item->index * share;
    compute_range(&b, first, first + share, item->backwards ? first - share : first + share);
}

struct work winograd_work(const struct job *job) {
    const struct conv_plan *p = job->plan;
    struct shape s = shape_of(p);
    ptrdiff_t blocks = ceil_div(s.tiles, p->block_tiles);
    int64_t points = s.points_size + filler_count(p) * s.energies_size;
    if (!p->sharers)
        return (struct work){.main = {run_own_block, blocks},
                             .scratch_bytes = (s.own_points + points) * SIZE};
    return (struct work){.extra_rounds = blocks - 1,
                         .prepare = {fill_shared_block, filler_count(p)},
                         .main = {run_shared_channels, ceil_div(p->output.channels, channels_per_sharer(p))},
                         .scratch_bytes = s.own_points * SIZE,
                         .shared_bytes = points * SIZE};
}
