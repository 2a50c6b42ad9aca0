// The first stage of camera.c: from a row of a frame in any format to pixels of 4 bytes.
#pragma once

#include "camera.h"

// Tables are filled to whole quads of columns by repeating the last, so loops over them need no tail.
static void find_taps(struct strip *s) {
    const struct camera_plan plan = *s->plan, *p = &plan; // a copy, so that its ratio is worked out once
    ptrdiff_t count = round_up(s->count, QUAD_BYTES);
    for (ptrdiff_t i = 0; i < count; i++) {
        struct tap tap = tap_of(&p->across, s->x + min(i, s->count - 1));
        s->scratch->weights[i] = tap.weight;
        for (int c = 0; c < 2; c++) {
            const struct plane *plane = &p->planes[c];
            ptrdiff_t lowest = min(0, row_reach(p, plane));
            s->scratch->offsets[c][0][i] = (tap.first >> plane->column_shift) * plane->pixel_stride - lowest;
            s->scratch->offsets[c][1][i] = (tap.second >> plane->column_shift) * plane->pixel_stride - lowest;
        }
    }
    // A whole pixel takes a fourth byte, which the last one in memory may not have.
    s->packed_rows =
        is_packed(p) ? extent_of(p).highest - llabs(row_reach(p, p->planes)) - (PIXEL_BYTES - 2) : 0;
    memset(s->scratch->pixels, 0, sizeof s->scratch->pixels);
}

// Copies `bytes` from each of `planes` planes that share a table, for the columns from `first` on.
INLINE void gather_taps(const struct strip *s, const ptrdiff_t rows[], int plane, int planes, int bytes,
                        ptrdiff_t first) {
    // With a plain sum, GCC adds the row's offset to each tap's.
    const uint8_t *from[] = {step_bytes(s->input, rows[plane]),
                             step_bytes(s->input, rows[plane + planes - 1])};
    for (ptrdiff_t tap = 0; tap < s->taps; tap++) {
        const uint32_t *offsets = s->scratch->offsets[plane][tap] + first, *end = offsets + s->count - first;
        uint8_t *to = s->scratch->pixels[tap] + first * PIXEL_BYTES + plane;
        for (; offsets < end; offsets += 8, to += 8 * PIXEL_BYTES) {
            UNROLL
            for (int i = 0; i < 8; i += 2) {
                size_t pair[] = {offsets[i], offsets[i + 1]}; // read before any store, so that one load does
                UNROLL
                for (int j = 0; j < 2 * planes; j++)
                    memcpy(to + (i + j / planes) * PIXEL_BYTES + j % planes,
                           from[j % planes] + pair[j / planes], bytes);
            }
        }
    }
}

// Reads up to the sample after the 16 that it returns. The stride is 1, 2 or 4.
INLINE quad load_samples(const uint8_t *p, ptrdiff_t stride) {
    quad streams[4];
    if (stride == 1)
        return quad_load(p);
    if (stride == 2)
        quads_split(streams, p, 2, 1);
    else
        quads_split(streams, p, 4, 1);
    return streams[0];
}

// Where YUV keeps its size, most of a row needs no table. Returns how many columns it gathered.
static ptrdiff_t gather_runs(const struct strip *s, const ptrdiff_t rows[]) {
    const struct camera_plan *p = s->plan;
    ptrdiff_t x = s->x - p->across.start, strides[COLOURS], done = 0;
    const uint8_t *from[COLOURS];
    for (int c = 0; c < COLOURS; c++) {
        strides[c] = p->planes[c].pixel_stride;
        if ((strides[c] != 1 && strides[c] != 2 && strides[c] != 4) || p->planes[c].column_shift != (c > 0))
            return 0;
        from[c] = s->input + rows[c] + s->scratch->offsets[c > 0][0][0];
    }
    ptrdiff_t end = min(round_up(s->count, RUN), p->across.size - x - 2);
    for (uint8_t *to = s->scratch->pixels[0]; done + RUN <= end; done += RUN) {
        uint8_t doubled[2][RUN + 2];
        UNROLL
        for (int c = 1; c < COLOURS; c++) {
            quad chroma = load_samples(from[c], strides[c]);
            quads_merge(doubled[c - 1], (quad[]){chroma, chroma}, 2, 1);
            from[c] += QUAD_BYTES * strides[c];
            doubled[c - 1][RUN] = *from[c]; // a run from an odd column ends with it
        }
        UNROLL
        for (int i = 0; i < RUN; i += QUAD_BYTES) {
            quad u = quad_load(doubled[0] + i + (x & 1)), v = quad_load(doubled[1] + i + (x & 1));
            quads_merge(to, (quad[]){load_samples(from[0], strides[0]), u, v, v}, PIXEL_BYTES, 1);
            from[0] += QUAD_BYTES * strides[0], to += QUAD_BYTES * PIXEL_BYTES;
        }
    }
    return done;
}

NOINLINE void gather(struct strip *s, ptrdiff_t sample, ptrdiff_t y) {
    const struct camera_plan *p = s->plan;
    ptrdiff_t rows[COLOURS] = {0};
    for (int c = 0; c < p->output.channels; c++) {
        const struct plane *plane = &p->planes[c];
        rows[c] = sample * p->sample_stride + row_offset(plane, y >> plane->row_shift) +
                  min(0, row_reach(p, plane));
    }
    ptrdiff_t chroma_row = y >> p->planes[1].row_shift;
    if (rows[0] < s->packed_rows) {
        gather_taps(s, rows, 0, 1, PIXEL_BYTES, 0);
    } else {
        ptrdiff_t done = p->yuv && s->taps == 1 ? gather_runs(s, rows) : 0;
        gather_taps(s, rows, 0, 1, 1, done);
        if (p->output.channels == COLOURS && chroma_row != s->chroma_row) // two rows may share their chroma
            gather_taps(s, rows, 1, 2, 1, done);
    }
    s->chroma_row = chroma_row;
}
