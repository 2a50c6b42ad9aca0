// Runs several convolutions and pools depth first, so that the images between them stay in the cache.
//
// An item is a box of the last link's outputs. It goes down that box a band of rows at a time. Each
// link writes the rows that the next one needs into a small buffer, which also holds that link's
// padding. Rows that the next band needs again are kept, so only the boxes' edges are computed twice.
// The links run on their usual drivers, each with its plan cut down to the band.
#include "conv.h"
#include "kernels/bytes.h"

// The links are the jobs that follow this one. The images between them have no arrays.
PLAN_STRUCT(chain_plan, {
    ptrdiff_t links;
    ptrdiff_t rows, columns; // of an item
    ptrdiff_t band_rows;
    // Of an item, or 0 for all. Channels can be cut only if no link but the first mixes them.
    ptrdiff_t channels;
});

struct range {
    ptrdiff_t start, end;
};

// The positions that some outputs read, padding included.
static struct range reach(const struct axis *axis, struct range outputs) {
    return (struct range){outputs.start * axis->stride - axis->before,
                          (outputs.end - 1) * axis->stride - axis->before + kernel_span(axis)};
}

static struct range within(struct range r, ptrdiff_t size) {
    return (struct range){max(r.start, 0), min(r.end, size)};
}
static ptrdiff_t length(struct range r) { return r.end - r.start; }

struct link {
    const struct job *job;
    const struct conv_plan *plan;
    ptrdiff_t channels;
    struct range rows, columns; // of the outputs to compute now
    // Its buffer, which the last link lacks.
    element *buffer;
    ptrdiff_t capacity, row_stride, pixel_stride; // the capacity is in rows
    struct range held_rows, held_columns;
};

struct chain {
    struct link links[MAX_LINKS];
    ptrdiff_t count, sample, channel;
    int64_t buffers; // their elements
};

// With no scratch, it only works out the sizes.
static void lay_out(struct chain *c, const struct job *job, element *scratch) {
    const struct chain_plan *p = job->plan;
    struct range rows = {0, p->band_rows}, columns = {0, p->columns};
    c->count = p->links, c->buffers = 0;
    for (ptrdiff_t i = p->links - 1; i >= 0; i--) {
        const struct conv_plan *plan = job[1 + i].plan;
        struct link *l = &c->links[i];
        *l = (struct link){
            .job = &job[1 + i], .plan = plan, .channels = p->channels ? p->channels : plan->output.channels};
        if (i < p->links - 1) {
            l->buffer = scratch ? scratch + c->buffers : NULL;
            l->capacity = length(rows);
            l->pixel_stride = copied_stride(round_up(l->channels, ELEMENTS));
            l->row_stride = length(columns) * l->pixel_stride;
            c->buffers += plane_size(l->capacity, l->row_stride);
        }
        rows = reach(&plan->y, rows), columns = reach(&plan->x, columns);
    }
}

static element *buffer_at(const struct link *l, ptrdiff_t y, ptrdiff_t x) {
    return l->buffer + (y - l->held_rows.start) * l->row_stride +
           (x - l->held_columns.start) * l->pixel_stride;
}

static void start_columns(struct link *l, const struct link *next) {
    l->held_columns = reach(&next->plan->x, next->columns);
    l->columns = within(l->held_columns, l->plan->output.width);
    l->held_rows = (struct range){PTRDIFF_MIN / 2, PTRDIFF_MIN / 2};
    ptrdiff_t left = l->columns.start - l->held_columns.start, right = l->held_columns.end - l->columns.end;
    for (ptrdiff_t y = 0; y < l->capacity && left + right > 0; y++) {
        element *row = l->buffer + y * l->row_stride;
        fill_elements(row, border_value(next->plan), left * l->pixel_stride);
        fill_elements(row + (left + length(l->columns)) * l->pixel_stride, border_value(next->plan),
                      right * l->pixel_stride);
    }
}

// Keeps the rows that the next link reads again, pads, and works out which rows are left to compute.
static void advance(struct link *l, const struct link *next) {
    l->rows = (struct range){0, 0};
    if (length(next->rows) <= 0)
        return;
    struct range wanted = reach(&next->plan->y, next->rows);
    ptrdiff_t kept = max(0, l->held_rows.end - wanted.start);
    assert(length(wanted) <= l->capacity && kept <= length(wanted));
    if (kept > 0) // forwards, so the two may overlap
        copy_elements(l->buffer, buffer_at(l, wanted.start, l->held_columns.start), kept * l->row_stride);
    l->held_rows = wanted;
    l->rows = within((struct range){wanted.start + kept, wanted.end}, l->plan->output.height);
    for (ptrdiff_t y = wanted.start + kept; y < wanted.end; y++)
        if (y < 0 || y >= l->plan->output.height)
            fill_elements(buffer_at(l, y, l->held_columns.start), border_value(next->plan), l->row_stride);
}

static struct images buffer_images(const struct link *l, ptrdiff_t height, ptrdiff_t width) {
    return (struct images){1,
                           l->channels,
                           height,
                           width,
                           0,
                           1,
                           l->row_stride,
                           l->pixel_stride,
                           (ptrdiff_t)plane_size(l->capacity, l->row_stride)};
}

// Moves an axis's first output to `outputs.start`, and its first input to `origin`.
static void cut_axis(struct axis *axis, struct range outputs, ptrdiff_t origin) {
    axis->before += origin - outputs.start * axis->stride;
    axis->counted_from -= origin, axis->counted_to -= origin;
    axis->block = min(axis->block, length(outputs));
}

static void *moved(const void *p, ptrdiff_t bytes) { return p ? (char *)p + bytes : NULL; }

// Cuts images, and the operand that holds them, down to a link's current outputs.
static void cut_outputs(struct images *images, void **operand, const struct chain *c, const struct link *l) {
    *operand =
        moved(*operand, images_offset(images, c->sample, c->channel, l->rows.start, l->columns.start) * SIZE);
    images->samples = 1, images->channels = l->channels;
    images->height = length(l->rows), images->width = length(l->columns);
}

static void run_link(const struct chain *c, const struct link *l, void *scratch) {
    struct conv_plan p = *l->plan;
    struct job job = *l->job;
    job.plan = &p;
    bool by_channel = p.method != DIRECT;
    const struct link *previous = l > c->links ? l - 1 : NULL;
    if (previous) {
        job.input = previous->buffer;
        p.input = buffer_images(previous, length(previous->held_rows), length(previous->held_columns));
    } else {
        ptrdiff_t offset = images_offset(&p.input, c->sample, by_channel ? c->channel : 0, 0, 0);
        job.input = moved(job.input, offset * (p.float32_input ? sizeof(float) : SIZE));
        p.input.samples = 1, p.input.readable -= offset;
    }
    cut_axis(&p.y, l->rows, previous ? previous->held_rows.start : 0);
    cut_axis(&p.x, l->columns, previous ? previous->held_columns.start : 0);
    cut_outputs(&p.residual, &job.operands[RESIDUAL], c, l);
    if (l->buffer) {
        job.output = buffer_at(l, l->rows.start, l->columns.start);
        p.output = buffer_images(l, length(l->rows), length(l->columns));
    } else {
        cut_outputs(&p.output, &job.output, c, l);
    }
    if (by_channel)
        p.groups = p.input.channels = l->channels;
    else
        p.block_channels = min(p.block_channels, l->channels);
    job.weights = moved(job.weights, c->channel * p.filter_size * SIZE);
    skip_parameters(&job, c->channel);

    struct work work = conv_work(&job);
    for (struct item item = {.scratch = scratch}; item.index < work.main.items; item.index++)
        work.main.run(&job, &item);
}

static struct range peel_range(ptrdiff_t *index, ptrdiff_t size, ptrdiff_t block) {
    ptrdiff_t start = peel(index, ceil_div(size, block)) * block;
    return (struct range){start, min(start + block, size)};
}

static void run_box(const struct job *job, const struct item *item) {
    const struct chain_plan *p = job->plan;
    struct chain c;
    lay_out(&c, job, item->scratch);
    struct link *last = &c.links[c.count - 1];
    const struct images *out = &last->plan->output;
    c.sample = item->index;
    last->columns = peel_range(&c.sample, out->width, p->columns);
    struct range rows = peel_range(&c.sample, out->height, p->rows);
    struct range channels = peel_range(&c.sample, out->channels, last->channels);
    c.channel = channels.start;
    for (ptrdiff_t i = c.count - 1; i >= 0; i--) {
        if (p->channels)
            c.links[i].channels = length(channels);
        if (i < c.count - 1)
            start_columns(&c.links[i], &c.links[i + 1]);
    }
    for (ptrdiff_t y = rows.start; y < rows.end; y += p->band_rows) {
        last->rows = (struct range){y, min(y + p->band_rows, rows.end)};
        for (ptrdiff_t i = c.count - 2; i >= 0; i--)
            advance(&c.links[i], &c.links[i + 1]);
        for (ptrdiff_t i = 0; i < c.count; i++)
            if (length(c.links[i].rows) > 0)
                run_link(&c, &c.links[i], (element *)item->scratch + c.buffers);
    }
}

// Every output then reads some of the image, and the rows that outputs read leave no gaps.
static bool can_follow(const struct axis *axis, ptrdiff_t size, ptrdiff_t outputs) {
    return 0 <= axis->before && axis->before < kernel_span(axis) && axis->stride <= kernel_span(axis) &&
           (outputs - 1) * axis->stride - axis->before < size;
}

// The bridge has checked each link as a convolution.
static const char *check(const struct job *job, int64_t needs[]) {
    const struct chain_plan *p = job->plan;
    (void)needs;
    REQUIRE(2 <= p->links && p->links <= MAX_LINKS && job[p->links].plan);
    REQUIRE(p->rows >= 1 && is_block(p->columns) && is_block(p->band_rows));
    REQUIRE(p->channels >= 0 && p->channels % PANEL == 0 && p->channels % ELEMENTS == 0);
    for (ptrdiff_t i = 0; i < p->links; i++) {
        const struct conv_plan *link = job[1 + i].plan, *previous = job[i].plan;
        REQUIRE(link->method != WINOGRAD && !link->planar && !link->float32_output &&
                (i == 0 || !link->float32_input));
        REQUIRE(link->method != DIRECT || !p->channels || (i == 0 && link->groups == 1));
        if (i == 0)
            continue;
        REQUIRE(memcmp(&link->input, &previous->output, offsetof(struct images, sample_stride)) == 0);
        REQUIRE(link->border == BORDER_CONSTANT &&
                can_follow(&link->y, link->input.height, link->output.height) &&
                can_follow(&link->x, link->input.width, link->output.width));
    }
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct chain_plan *p = job->plan;
    struct chain c;
    lay_out(&c, job, NULL);
    int64_t most = 0; // a plan that is cut down needs no more than the whole
    for (ptrdiff_t i = 0; i < c.count; i++) {
        int64_t bytes = conv_work(c.links[i].job).scratch_bytes;
        most = bytes > most ? bytes : most;
    }
    const struct link *last = &c.links[c.count - 1];
    const struct images *out = &last->plan->output;
    ptrdiff_t boxes = ceil_div(out->height, p->rows) * ceil_div(out->width, p->columns);
    return (struct work){.main = {run_box, out->samples * ceil_div(out->channels, last->channels) * boxes},
                         .scratch_bytes = c.buffers * SIZE + most};
}

DRIVER(chain, "");
