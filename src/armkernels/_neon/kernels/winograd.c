// A 2-D transform is the 1-D one down each column, then along each row.
#include "winograd.h"

#include "winograd_1d.h"

INLINE void load_elements(vec out[], const element *p, ptrdiff_t stride, int count) {
    UNROLL
    for (int i = 0; i < count; i++, p = step(p, stride))
        out[i] = load_as_points(p);
}

INLINE void load_strided(vec out[], const element *p, ptrdiff_t stride, int count) {
    UNROLL
    for (int i = 0; i < count; i++, p = step(p, stride))
        out[i] = vec_load((const lane *)p);
}

INLINE void store_strided(element *p, ptrdiff_t stride, const vec in[], int count) {
    UNROLL
    for (int i = 0; i < count; i++, p = step(p, stride))
        vec_store((lane *)p, in[i]);
}

// A tile between the two axes' transforms. Those are left for the compiler to unroll: the largest tile
// doesn't fit the registers, and forcing it costs more in copies than the stack does.
typedef element square[MAX_SIDE][MAX_SIDE][ELEMENTS];

#if FLOATING
INLINE void add_squares(vec sums[2], const vec in[], int count) {
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i % 2] = vec_madd(sums[i % 2], in[i], in[i]);
}

INLINE void note_energies(const struct input_tiles *t, ptrdiff_t i, vec energy, int tile, int kernel) {
    const element *pixels[PROBES];
    vec sums[PROBES];
    UNROLL
    for (int p = 0; p < PROBES; p++) {
        ptrdiff_t y = probe_place(p / 2, t->box->y.start, t->images->height, tile, kernel);
        ptrdiff_t x = probe_place(p % 2, t->box->x.start + i * tile, t->images->width, tile, kernel);
        pixels[p] = t->window.data + y * t->window.row_stride + (i * tile + x) * t->window.pixel_stride;
        sums[p] = vec_splat(0);
    }
    for (ptrdiff_t c = 0; c < t->channels; c += LANES) {
        UNROLL
        for (int p = 0; p < PROBES; p++) {
            vec x = vec_load_upto(pixels[p] + c, t->channels - c);
            sums[p] = vec_madd(sums[p], x, x);
        }
    }
    t->energies[i].tile += vec_total(energy);
    UNROLL
    for (int p = 0; p < PROBES; p++)
        t->energies[i].probes[p] += vec_total(sums[p]);
}
#else // integers are exact
#define add_squares(...)
#define note_energies(...)
#endif

// A tile has one line or so of each pixel, in several rows: too many streams for a core's own prefetcher.
INLINE void prefetch_tile(const element *p, ptrdiff_t row_stride, ptrdiff_t pixel_stride, int rows,
                          int columns) {
    for (int y = 0; y < rows; y++, p = step(p, row_stride)) {
        UNROLL
        for (int x = 0; x < columns; x++)
            __builtin_prefetch(p + x * pixel_stride);
    }
}

INLINE void transform_input(struct input_tiles t, int tile, int kernel) {
    const int side = tile + kernel - 1;
    for (ptrdiff_t i = 0; i < t.tiles; i++) {
        vec energy = vec_splat(0);
        for (ptrdiff_t c = 0; c < t.channels; c += POINT_LANES) {
            const element *pixels = t.window.data + i * tile * t.window.pixel_stride + c;
            element *points = t.points + i * t.tile_stride + c * POINT_WIDTH;
            if (c % LINE == 0 && i + 1 < t.tiles)
                prefetch_tile(pixels + side * t.window.pixel_stride, t.window.row_stride,
                              t.window.pixel_stride, side, tile);
            _Alignas(vec) square half;
            vec in[MAX_SIDE], out[MAX_SIDE], squares[2] = {vec_splat(0), vec_splat(0)};
            for (int x = 0; x < side; x++, pixels += t.window.pixel_stride) {
                load_elements(in, pixels, t.window.row_stride, side);
                add_squares(squares, in, side);
                input_1d(out, in, side);
                store_strided(half[x][0], ELEMENTS, out, side);
            }
            energy = vec_add(energy, vec_add(squares[0], squares[1]));
            for (int y = 0; y < side; y++, points += side * t.point_stride) {
                load_strided(in, half[0][y], MAX_SIDE * ELEMENTS, side);
                input_1d(out, in, side);
                store_strided(points, t.point_stride, out, side);
            }
        }
        if (t.energies) {
            note_energies(&t, i, energy, tile, kernel);
        }
    }
}

// The columns' transforms are worked out for this row alone: the compiler drops the rest.
INLINE void transform_filter_row(struct filter_panel f, int row, int tile, int kernel) {
    const int side = tile + kernel - 1;
    if (row >= side)
        __builtin_unreachable();
    const int vectors = POINT_PANEL / POINT_LANES;
    const int count = vectors % 2 ? 1 : vectors == 4 && kernel == 3 && REGISTERS >= 32 ? 4 : 2;
    for (ptrdiff_t i = 0; i < f.filters; i++) {
        UNROLL
        for (int c = 0; c < POINT_PANEL; c += count * POINT_LANES) {
            batch in[MAX_SIDE], column[MAX_SIDE], out[MAX_SIDE];
            UNROLL
            for (int x = 0; x < kernel; x++) {
                UNROLL
                for (int n = 0; n < kernel * count; n++)
                    column[n / count][n % count] = load_as_points(
                        f.taps + (n / count * kernel + x) * POINT_PANEL + c + n % count * POINT_LANES);
                filter_1d(out, column, count, kernel, side);
                UNROLL
                for (int n = 0; n < count; n++)
                    in[x][n] = out[row][n];
            }
            filter_1d(out, in, count, kernel, side);
            UNROLL
            for (int n = 0; n < side * count; n++)
                vec_store(
                    (lane *)(f.points + n / count * POINT_ROW + (c + n % count * POINT_LANES) * POINT_WIDTH),
                    out[n / count][n % count]);
        }
        f.taps += kernel * kernel * POINT_PANEL, f.points += side * POINT_ROW;
    }
}

INLINE void transform_filter(struct filter_panel f, int tile, int kernel) {
    switch (f.row) {
    case 0: transform_filter_row(f, 0, tile, kernel); break;
    case 1: transform_filter_row(f, 1, tile, kernel); break;
    case 2: transform_filter_row(f, 2, tile, kernel); break;
    case 3: transform_filter_row(f, 3, tile, kernel); break;
    case 4: transform_filter_row(f, 4, tile, kernel); break;
    case 5: transform_filter_row(f, 5, tile, kernel); break;
    case 6: transform_filter_row(f, 6, tile, kernel); break;
    default: transform_filter_row(f, 7, tile, kernel);
    }
}

#ifdef ELEMENT_float16 // points can overflow where the inputs and the true outputs don't
INLINE vec add_zero_times(vec sum, const vec row[], int count) {
    UNROLL
    for (int i = 0; i < count; i++)
        sum = vec_madd(sum, row[i], vec_splat(0));
    return sum;
}

INLINE void note_overflow(const struct output_tiles *t, ptrdiff_t i, vec zeros) {
    t->overflowed[i] |= vec_has_nan(zeros);
}
#else
#define add_zero_times(sum, ...) sum
#define note_overflow(...) (void)zeros
#endif

// In floating point the bias joins at the point 1, if there is one, which reaches every output of a row
// with a factor of 1.
INLINE void transform_output(struct output_tiles t, bool adds, int tile, int kernel) {
    const int side = tile + kernel - 1;
    for (ptrdiff_t i = 0; i < t.tiles; i++)
        for (ptrdiff_t c = 0; c < t.channels; c += LANES) {
            const element *points = t.points + i * t.tile_stride + c * PRODUCT_WIDTH;
            struct output_row row = {.channel = c,
                                     .in_target = i * tile * t.target.pixel_stride + c,
                                     .in_addend = i * tile * t.target.addend.pixel_stride + c,
                                     .bias = vec_load(t.bias + c),
                                     .has_bias = FLOATING && pair_point(side / 2 - 1, 0) == 1,
                                     .adds = adds};
            const struct window *addend = &t.target.addend;
            if (adds && c == 0 && i + 1 < t.tiles)
                prefetch_tile(addend->data + row.in_addend + tile * addend->pixel_stride, addend->row_stride,
                              addend->pixel_stride, tile, tile);
            _Alignas(vec) square half;
            vec in[MAX_SIDE], out[MAX_SIDE], zeros = vec_splat(0);
            for (int x = 0; x < side; x++) {
                load_strided(in, points + x * PRODUCT_ROW, side * PRODUCT_ROW, side);
                output_1d(out, in, tile, side);
                store_strided(half[x][0], ELEMENTS, out, tile);
            }
            for (int y = 0; y < tile; y++) {
                load_strided(in, half[0][y], MAX_SIDE * ELEMENTS, side);
                in[1] = row.has_bias ? vec_add(in[1], row.bias) : in[1];
                output_1d(out, in, tile, side);
                zeros = add_zero_times(zeros, out, tile);
                store_outputs(&t, row, out, tile);
                row.in_target += t.target.row_stride, row.in_addend += t.target.addend.row_stride;
            }
            note_overflow(&t, i, zeros);
        }
}

#if defined(ELEMENT_float32)
#define VARIANTS(X) X(2, 3) X(4, 3) X(6, 3) X(2, 5) X(4, 5)
#elif FLOATING // a side of 8 is too inexact in float16
#define VARIANTS(X) X(2, 3) X(4, 3) X(2, 5)
#else // smaller tiles save too little, and larger kernels overflow
#define VARIANTS(X) X(4, 3)
#endif

#define SPECIALISE(tile, kernel)                                                                             \
    static float gain_##tile##kernel(void) { return power(divisor((tile + kernel - 3) / 2, 0), 2); }         \
    static void input_##tile##kernel(const struct input_tiles *t) { transform_input(*t, tile, kernel); }     \
    static void filter_##tile##kernel(const struct filter_panel *f) { transform_filter(*f, tile, kernel); }  \
    static void output_##tile##kernel(const struct output_tiles *t) {                                        \
        FLOATING && t->target.addend.data ? transform_output(*t, true, tile, kernel)                         \
                                          : transform_output(*t, false, tile, kernel);                       \
    }
VARIANTS(SPECIALISE)

#define TABLE_ROW(tile, kernel)                                                                              \
    {tile, kernel, gain_##tile##kernel, input_##tile##kernel, filter_##tile##kernel, output_##tile##kernel},
static const struct variant variants[] = {VARIANTS(TABLE_ROW)};

const struct variant *winograd_variant(ptrdiff_t tile, ptrdiff_t kernel) {
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
        if (variants[i].tile == tile && variants[i].kernel == kernel)
            return &variants[i];
    return NULL;
}
