// Camera frames to tensors. A piece of a row is put in order while it is still bytes, in L1, and
// is then converted straight into the output.
#include "drivers.h"
#include "kernels/bytes.h"
#include "kernels/images.h"
#include "kernels/pixel_bytes.h"
#include "kernels/transpose.h"

OWN_OPERANDS(MULTIPLIERS = WEIGHTS, OFFSETS = BIAS);

// Each channel has a multiplier and an offset.
PLAN_STRUCT(frame_plan, {
    struct images frame, output; // of 1 or 3 channels; the frame's strides may be negative
    ptrdiff_t origin;            // bytes from the frame's lowest address to its first pixel
    ptrdiff_t output_type;
});

enum {
    COLOURS = 3,
    MAX_PIXEL_BYTES = 4,
    PIECE = 1024,                // pixels; a piece's planes and their merged copy take 7 KB
    STEP = COLOURS * QUAD_BYTES, // bytes converted together: whole quads, whole vectors and whole pixels
};

// Three vectors hold a whole number of pixels, so the factors repeat after them.
struct factors {
    vec scale[COLOURS], bias[COLOURS];
};

// For `count` interleaved channels from `first` on.
static struct factors factors_of(const struct job *job, int first, int count) {
    const float *scales = job->operands[MULTIPLIERS], *biases = job->operands[OFFSETS];
    float scale[COLOURS * LANES], bias[COLOURS * LANES];
    for (int i = 0, c = 0; i < COLOURS * LANES; i++, c = c + 1 < count ? c + 1 : 0)
        scale[i] = scales[first + c], bias[i] = biases[first + c];
    struct factors f;
    for (int i = 0; i < COLOURS; i++)
        f.scale[i] = vec_load(scale + i * LANES), f.bias[i] = vec_load(bias + i * LANES);
    return f;
}

INLINE void convert_step(float *to, const uint8_t *from, const struct factors *f) {
    UNROLL
    for (int i = 0; i < STEP; i += QUAD_BYTES) {
        vec values[QUAD_BYTES / LANES];
        vecs_from_bytes(values, from + i);
        UNROLL
        for (int v = 0; v < QUAD_BYTES / LANES; v++) {
            int phase = (i / LANES + v) % COLOURS;
            vec_store(to + i + v * LANES, vec_madd(f->bias[phase], values[v], f->scale[phase]));
        }
    }
}

static void convert(float *to, const uint8_t *from, ptrdiff_t count, const struct factors *factors) {
    const struct factors f = *factors;
    for (; count >= STEP; count -= STEP, to += STEP, from += STEP)
        convert_step(to, from, &f);
    if (count > 0) {
        uint8_t bytes[STEP] = {0};
        float floats[STEP];
        copy_bytes(bytes, from, min(count, STEP)); // at -O1, GCC can't see that count is less
        convert_step(floats, bytes, &f);
        copy_elements(to, floats, count);
    }
}

// `at` counts the output's elements.
static void store(const struct job *job, ptrdiff_t at, const uint8_t *from, ptrdiff_t count,
                  const struct factors *factors) {
    const ptrdiff_t type = ((const struct frame_plan *)job->plan)->output_type;
    if (type == TO_FLOATS) {
        convert((float *)job->output + at, from, count, factors);
        return;
    }
    float floats[8 * STEP] = {0};
    for (ptrdiff_t i = 0; i < count; i += 8 * STEP) {
        convert(floats, from + i, min(count - i, 8 * STEP), factors);
        round_to_bytes((uint8_t *)job->output + at + i, floats, min(count - i, 8 * STEP), type);
    }
}

// Gives each channel of `count` pixels as contiguous bytes, in the output's order.
static void split_channels(const uint8_t *planes[], const struct images *l, const uint8_t *pixels,
                           ptrdiff_t count, uint8_t *scratch) {
    ptrdiff_t ways = l->pixel_stride, lowest = min(0, (l->channels - 1) * l->channel_stride), done = 0;
    bool packed =
        ways >= l->channels && ways <= MAX_PIXEL_BYTES && (l->channel_stride == 1 || l->channel_stride == -1);
    if (packed && ways > 1) {
        done = ways == l->channels ? count : count - 1; // the last pixel's spare byte may not exist
        transpose_block(&(struct transposition){scratch, pixels + lowest, PIECE, ways, done, ways}, 1);
    }
    for (ptrdiff_t c = 0; c < l->channels; c++) {
        const uint8_t *channel = pixels + c * l->channel_stride;
        uint8_t *plane = scratch + (l->channel_stride < 0 ? l->channels - 1 - c : c) * PIECE;
        for (ptrdiff_t i = done; i < count && ways != 1; i++)
            plane[i] = channel[i * ways];
        planes[c] = ways == 1 ? channel : plane;
    }
}

static const uint8_t *interleaved(const struct images *l, const uint8_t *pixels, ptrdiff_t count,
                                  uint8_t *scratch) {
    if (l->pixel_stride == COLOURS && l->channel_stride == 1)
        return pixels;
    const uint8_t *planes[COLOURS];
    uint8_t *merged = scratch + MAX_PIXEL_BYTES * PIECE;
    split_channels(planes, l, pixels, count, scratch);
    transpose_block(
        &(struct transposition){merged, planes[0], COLOURS, planes[1] - planes[0], COLOURS, count}, 1);
    return merged;
}

// The factors take longer to set up than a short row does, so an item has many.
static ptrdiff_t rows_per_item(const struct frame_plan *p) {
    return ceil_div(4 * ITEM_ELEMENTS, p->frame.width);
}

static void run_rows(const struct job *job, const struct item *item) {
    const struct frame_plan *p = job->plan;
    const struct images *in = &p->frame, *out = &p->output;
    bool planar = out->pixel_stride == 1;
    struct factors factors[COLOURS];
    for (int c = 0; c < (planar ? in->channels : 1); c++)
        factors[c] = factors_of(job, c, planar ? 1 : COLOURS);

    ptrdiff_t rows = rows_per_item(p), first = item->index * rows;
    for (ptrdiff_t row = first; row < min(first + rows, in->samples * in->height); row++)
        for (ptrdiff_t x = 0, sample = row, y = peel(&sample, in->height); x < in->width; x += PIECE) {
            const uint8_t *planes[COLOURS];
            const uint8_t *from =
                (const uint8_t *)job->input + (p->origin + images_offset(in, sample, 0, y, x));
            ptrdiff_t at = images_offset(out, sample, 0, y, x);
            ptrdiff_t count = min(PIECE, in->width - x);
            if (!planar) {
                store(job, at, interleaved(in, from, count, item->scratch), count * COLOURS, factors);
                continue;
            }
            split_channels(planes, in, from, count, item->scratch);
            for (ptrdiff_t c = 0; c < in->channels; c++)
                store(job, at + c * out->channel_stride, planes[c], count, &factors[c]);
        }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct frame_plan *p = job->plan;
    const struct images *in = &p->frame, *out = &p->output;
    REQUIRE(images_are_valid(out) && memcmp(in, out, offsetof(struct images, sample_stride)) == 0);
    REQUIRE(out->height > 0 && out->width > 0 && (out->channels == 1 || out->channels == COLOURS));
    REQUIRE(out->pixel_stride == 1 || (out->pixel_stride == out->channels && out->channel_stride == 1));
    const int64_t reaches[] = {
        (int64_t)(in->samples - 1) * in->sample_stride, (int64_t)(in->height - 1) * in->row_stride,
        (int64_t)(in->width - 1) * in->pixel_stride, (in->channels - 1) * in->channel_stride};
    int64_t lowest = p->origin, highest = p->origin;
    for (int i = 0; i < 4; i++)
        *(reaches[i] < 0 ? &lowest : &highest) += reaches[i];
    REQUIRE(lowest >= 0);
    needs[INPUT] = highest + 1;
    needs[MULTIPLIERS] = needs[OFFSETS] = in->channels * SIZE;
    needs[OUTPUT] = tensor_bytes(out, p->output_type);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct frame_plan *p = job->plan;
    return (struct work){.main = {run_rows, ceil_div(p->frame.samples * p->frame.height, rows_per_item(p))},
                         .scratch_bytes = (MAX_PIXEL_BYTES + COLOURS) * PIECE};
}

DRIVER(frame, own_operands, &images_struct);
