// Winograd's 1-D transforms, for every variant. They evaluate polynomials at the points
//     0, +p0, -p0, +p1, -p1, ..., infinity
// and each pair +p, -p shares its even and odd halves. All coefficients fold to constants.
//
// With N(x) = (x^2 - p0^2)(x^2 - p1^2)..., and Q the same without one pair's factor:
//   input    point 0: N(x)   point +-p: x (x +- p) Q(x)   infinity: x N(x),  reading x^i as d[i]
//   filter   point p: g[0] + g[1] p + g[2] p^2 + ...      infinity: the last tap
//   output   y[i] = the sum of m[p] p^i / divisor(p), with infinity in the last y alone
// The divisors usually go in the filter transform. Here they are free, which leaves that transform
// cheap enough to run on the fly. Point 0 reaches only the first output, and infinity only the last.
#pragma once

#include "winograd.h"

#if FLOATING
#include "floats/points.h"
#else
#include "int8/points.h"
#endif

enum { MAX_PAIRS = 3, MAX_SIDE = 2 * MAX_PAIRS + 2, NO_PAIR = -1 };
static_assert(+MAX_SIDE == MAX_TILE_SIDE, "outliers.h");

// float16 needs points that are nearer to each other's reciprocals than 1 and 2 are. With 3/4 and 3/2,
// every coefficient is exact too.
INLINE float pair_point(int pairs, int pair) {
    return (pair == 0 ? 1 : pair == 1 ? 2 : 0.5f) * (SIZE == 2 && pairs == 2 ? 0.75f : 1);
}

INLINE float power(float x, int exponent) {
    float result = 1;
    UNROLL
    for (int i = 0; i < MAX_SIDE; i++)
        result *= i < exponent ? x : 1;
    return result;
}

// The coefficient of x^(2 degree) in N(x) without the factor of pair `skipped`.
INLINE float coefficient(int pairs, int skipped, int degree) {
    float c0 = 1, c1 = 0, c2 = 0, c3 = 0;
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        float square = pair_point(pairs, pair) * pair_point(pairs, pair);
        if (pair != skipped)
            c3 = c2 - square * c3, c2 = c1 - square * c2, c1 = c0 - square * c1, c0 = -square * c0;
    }
    return degree == 0 ? c0 : degree == 1 ? c1 : degree == 2 ? c2 : c3;
}

// The product of a point's distances to the other finite points: 2 p^2 Q(p).
INLINE float divisor(int pairs, int pair) {
    float square = pair_point(pairs, pair) * pair_point(pairs, pair), result = 2 * square;
    UNROLL
    for (int other = 0; other < pairs; other++)
        result *= other == pair ? 1 : square - pair_point(pairs, other) * pair_point(pairs, other);
    return result;
}

// N or Q, reading x^(2i) as d[2i].
INLINE vec even_polynomial(const vec d[], int pairs, int skipped) {
    const int degree = skipped == NO_PAIR ? pairs : pairs - 1;
    vec sum = d[2 * degree];
    UNROLL
    for (int i = 0; i < degree; i++)
        sum = add_points(sum, coefficient(pairs, skipped, i), d[2 * i]);
    return sum;
}

INLINE void input_1d(vec out[], const vec d[], int side) {
    const int pairs = side / 2 - 1;
    out[0] = even_polynomial(d, pairs, NO_PAIR);
    out[side - 1] = even_polynomial(d + 1, pairs, NO_PAIR);
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        vec even = even_polynomial(d + 2, pairs, pair), odd = even_polynomial(d + 1, pairs, pair);
        out[2 * pair + 1] = add_points(even, pair_point(pairs, pair), odd);
        out[2 * pair + 2] = add_points(even, -pair_point(pairs, pair), odd);
    }
}

// Filters are transformed several vectors at a time, in step, so that no operation waits for the one before.
typedef vec batch[PANEL_VECTORS];

INLINE void add_taps(batch out, const batch sum, float factor, const batch v, int count) {
    UNROLL
    for (int n = 0; n < count; n++)
        out[n] = add_points(sum[n], factor, v[n]);
}

INLINE void filter_1d(batch out[], batch g[], int count, int kernel, int side) {
    const int pairs = side / 2 - 1;
    UNROLL
    for (int n = 0; n < count; n++)
        out[0][n] = g[0][n], out[side - 1][n] = g[kernel - 1][n];
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        batch halves[2];
        UNROLL
        for (int i = 2; i < kernel; i++)
            add_taps(halves[i % 2], i < 4 ? g[i % 2] : halves[i % 2],
                     power(pair_point(pairs, pair), i - i % 2), g[i], count);
        add_taps(out[2 * pair + 1], halves[0], pair_point(pairs, pair), kernel > 3 ? halves[1] : g[1], count);
        add_taps(out[2 * pair + 2], halves[0], -pair_point(pairs, pair), kernel > 3 ? halves[1] : g[1],
                 count);
    }
}

// Gives y times one pair's divisor: the first's, so that the point 1 needs no multiplication, or in
// integers the last's, which all the others divide.
INLINE void output_1d(vec y[], const vec m[], int tile, int side) {
    const int pairs = side / 2 - 1;
    const float unit = divisor(pairs, FLOATING ? 0 : pairs - 1);
    UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        vec halves[2] = {add_products(m[2 * pair + 1], 1, m[2 * pair + 2]),
                         add_products(m[2 * pair + 1], -1, m[2 * pair + 2])};
        UNROLL
        for (int i = 0; i < tile; i++) {
            float factor = power(pair_point(pairs, pair), i) * unit / divisor(pairs, pair);
            y[i] =
                pair > 0 ? add_products(y[i], factor, halves[i % 2]) : scale_products(halves[i % 2], factor);
        }
    }
    y[0] = add_products(y[0], unit / coefficient(pairs, NO_PAIR, 0), m[0]);
    y[tile - 1] = add_products(y[tile - 1], unit, m[side - 1]);
}
