// softmax(scale * Q @ K.T + mask) @ V. An item is a block of one head's queries. It walks the keys a block
// at a time, and rescales its sums whenever a row's highest score rises, so scores never leave its scratch.
#include "kernels/bytes.h"
#include "kernels/floats/curves.h"
#include "kernels/gemm.h"
#include "kernels/transpose.h"
#include "loops.h"

OWN_OPERANDS(Q = INPUT, K = WEIGHTS, V = BIAS, MASK = SHIFTS, NUMBERS = SCALES);

// _ops/attention.py has the same two lists.
enum masking { UNMASKED, ADD, FILL_WHERE_FALSE, FILL_WHERE_TRUE };
enum zeroing { NO_ROWS, EMPTY_ROWS, NAN_ROWS }; // whose softmax is 0, not NaN

struct numbers {
    float scale, fill;
};

// Strides are those of rows, which are contiguous. K alone may have contiguous columns instead.
PLAN_STRUCT(attention_plan, {
    ptrdiff_t queries, keys, depth, width; // `width` is that of V and the output
    ptrdiff_t q_stride, k_stride, k_depth_stride, v_stride, mask_stride, output_stride;
    ptrdiff_t block_queries, block_keys;
    ptrdiff_t masking, zeroing;
    ptrdiff_t reach;           // query i sees the keys before i + reach
    struct loops heads, masks; // of Q, K, V and the output; and the same loops, of the mask
});

enum {
    VECTORS = LINE / LANES,
    FEW_QUERIES = 4, // for so few, packing K and V costs more than it saves
    KEYS_AT_ONCE = 4,
};

// An item's queries, and what it knows of each so far.
struct block {
    ptrdiff_t first, rows;
    float *panels, *scores, *sums, *recent_sums;
    float *highest, *totals, *decays, *recent_totals; // one a row; a decay rescales the earlier sums
    ptrdiff_t *q_rows, *score_rows, *sum_rows;
};

static ptrdiff_t score_stride(const struct attention_plan *p) { return odd_lines(p->block_keys); }
static ptrdiff_t sum_stride(const struct attention_plan *p) { return odd_lines(p->width); }

static int64_t panels_size(const struct attention_plan *p) {
    int64_t of_keys = (int64_t)round_up(p->block_keys, PANEL) * p->depth;
    int64_t of_values = (int64_t)round_up(p->width, PANEL) * p->block_keys;
    return ROOM_FOR(of_keys > of_values ? of_keys : of_values, float);
}

static int64_t scratch_size(const struct attention_plan *p) {
    int64_t rows = round_up(p->block_queries, LINE);
    return panels_size(p) + rows * (score_stride(p) + 2 * sum_stride(p) + 4) + ROOM_FOR(3 * rows, ptrdiff_t);
}

static struct block start_block(const struct attention_plan *p, float *scratch, ptrdiff_t first) {
    ptrdiff_t room = round_up(p->block_queries, LINE);
    struct block b = {first, min(p->block_queries, p->queries - first), .panels = scratch};
    b.scores = b.panels + panels_size(p), b.sums = b.scores + room * score_stride(p);
    b.recent_sums = b.sums + room * sum_stride(p), b.highest = b.recent_sums + room * sum_stride(p);
    b.totals = b.highest + room, b.decays = b.totals + room, b.recent_totals = b.decays + room;
    b.q_rows = (ptrdiff_t *)(b.recent_totals + room);
    b.score_rows = b.q_rows + room, b.sum_rows = b.score_rows + room;
    fill_table(b.q_rows, 1, 0, b.rows, p->q_stride);
    fill_table(b.score_rows, 1, 0, b.rows, score_stride(p));
    fill_table(b.sum_rows, 1, 0, b.rows, sum_stride(p));
    fill_elements(b.highest, -INFINITY, room);
    memset(b.totals, 0, 3 * room * SIZE);
    return b;
}

// All but its right-hand side.
static struct gemm product(const struct block *b, const float *a, const ptrdiff_t *a_rows, ptrdiff_t depth,
                           float *c, const ptrdiff_t *c_rows, ptrdiff_t columns) {
    static const ptrdiff_t start = 0;
    return (struct gemm){.rows = b->rows,
                         .columns = columns,
                         .a = a,
                         .a_rows = a_rows,
                         .runs = &start,
                         .run_count = 1,
                         .run_length = depth,
                         .b = b->panels,
                         .b_stride = PANEL,
                         .panel_stride = depth * PANEL,
                         .c = c,
                         .c_rows = c_rows};
}

// By a matrix with contiguous rows. A few queries read it in place, but for a partial last vector.
static void multiply_by(struct gemm g, const float *matrix, ptrdiff_t stride, float *panels) {
    if (g.rows <= FEW_QUERIES) {
        struct gemm whole = g;
        whole.columns -= g.columns % LANES;
        whole.b = matrix, whole.b_stride = stride, whole.panel_stride = PANEL;
        gemm(&whole);
        g.columns -= whole.columns, g.c += whole.columns, matrix += whole.columns;
    }
    for (ptrdiff_t k = 0; g.columns && k < g.run_length; k++) {
        const float *from = matrix + k * stride;
        float *to = panels + k * PANEL;
        ptrdiff_t left = g.columns;
        for (; left >= PANEL; left -= PANEL, from += PANEL, to += g.panel_stride)
            copy_elements(to, from, PANEL);
        copy_elements(to, from, left);
    }
    gemm(&g);
}

// With the depth in the lanes.
INLINE void score_in_place(float *scores, const float *q, const float *k, const struct attention_plan *p,
                           int count) {
    vec sums[KEYS_AT_ONCE];
    ptrdiff_t at = 0;
    EACH sums[i] = vec_splat(0);
    for (; at + LANES <= p->depth; at += LANES)
        EACH sums[i] = vec_accumulate(sums[i], vec_load(q + at), vec_load(k + i * p->k_stride + at));
    for (int i = 0; at < p->depth && i < count; i++)
        sums[i] = vec_madd(sums[i], vec_load_part(q + at, p->depth - at),
                           vec_load_part(k + i * p->k_stride + at, p->depth - at));
    EACH scores[i] = vec_sum(sums[i]);
}

NOINLINE void score(const struct attention_plan *p, const struct block *b, const float *q, const float *k,
                    ptrdiff_t keys) {
    struct gemm g = product(b, q, b->q_rows, p->depth, b->scores, b->score_rows, keys);
    if (p->k_depth_stride != 1)
        return multiply_by(g, k, p->k_depth_stride, b->panels);
    if (b->rows > FEW_QUERIES) {
        for (ptrdiff_t key = 0; key < keys; key += PANEL) {
            struct transposition t = {(uint8_t *)(b->panels + key * p->depth),
                                      (const uint8_t *)(k + key * p->k_stride),
                                      PANEL * SIZE,
                                      p->k_stride * SIZE,
                                      min(PANEL, keys - key),
                                      p->depth};
            transpose_block(&t, SIZE);
        }
        return gemm(&g);
    }
    for (ptrdiff_t row = 0; row < b->rows; row++) {
        float *scores = b->scores + b->score_rows[row];
        ptrdiff_t key = 0;
        for (; key + KEYS_AT_ONCE <= keys; key += KEYS_AT_ONCE)
            score_in_place(scores + key, q + b->q_rows[row], k + key * p->k_stride, p, KEYS_AT_ONCE);
        for (; key < keys; key++)
            score_in_place(scores + key, q + b->q_rows[row], k + key * p->k_stride, p, 1);
    }
}

static ptrdiff_t mask_bytes(const struct attention_plan *p) {
    return p->masking == UNMASKED ? 0 : p->masking == ADD ? SIZE : 1;
}

// Goes on to the end of the last line.
INLINE void scale_and_mask(enum masking masking, float *scores, const uint8_t *mask, ptrdiff_t keys,
                           const struct numbers *numbers) {
    const int count = VECTORS, bytes = masking == ADD ? SIZE : 1;
    const vec scale = vec_splat(numbers->scale), fill = vec_splat(numbers->fill), zero = vec_splat(0);
    float last[LINE] = {0};
    for (ptrdiff_t key = 0; key < keys; key += LINE) {
        const uint8_t *line = masking == UNMASKED ? NULL : mask + key * bytes;
        vec x[VECTORS], flags[VECTORS];
        if (masking != UNMASKED && key + LINE > keys)
            memcpy(last, line, (keys - key) * bytes), line = (const uint8_t *)last;
        EACH x[i] = vec_mul(vec_load(scores + key + i * LANES), scale);
        if (masking == ADD) {
            EACH x[i] = vec_add(x[i], vec_load((const float *)line + i * LANES));
        } else if (masking != UNMASKED) {
            vecs_from_bytes(flags, line);
            EACH x[i] = masking == FILL_WHERE_TRUE ? vec_if_equal(flags[i], zero, x[i], fill)
                                                   : vec_if_equal(flags[i], zero, fill, x[i]);
        }
        EACH vec_store(scores + key + i * LANES, x[i]);
    }
}

// It may miss a NaN, which reaches the total anyway.
INLINE float highest_of(const float *scores, ptrdiff_t keys, float highest) {
    const int count = VECTORS;
    vec found[VECTORS];
    float lanes[LANES];
    EACH found[i] = vec_load(scores + i * LANES);
    for (ptrdiff_t key = LINE; key < keys; key += LINE)
        EACH found[i] = vec_max(found[i], vec_load(scores + key + i * LANES));
    EACH found[0] = i ? vec_max(found[0], found[i]) : found[0];
    vec_store(lanes, found[0]);
    for (int i = 0; i < LANES; i++)
        highest = lanes[i] > highest ? lanes[i] : highest;
    return highest;
}

// Whole lines of x become exp(x - centre). Returns their sum.
NOINLINE float exponentiate(float *x, ptrdiff_t length, float centre) {
    const int count = min(VECTORS, BATCH);
    vec total = vec_splat(0), y[BATCH], power[BATCH], rest[BATCH];
    for (float *end = x + round_up(length, LINE); x < end; x += count * LANES) {
        EACH y[i] = vec_sub(vec_load(x + i * LANES), vec_splat(centre));
        exponentials(power, rest, y, 1, count);
        EACH y[i] = vec_madd(power[i], power[i], rest[i]);
        EACH vec_store(x + i * LANES, y[i]);
        EACH y[0] = i ? vec_add(y[0], y[i]) : y[0];
        total = vec_add(total, y[0]);
    }
    return vec_sum(total);
}

// Turns the scores of the keys from `first` on into weights, of which a row's highest so far is 1.
NOINLINE void weigh(const struct job *job, const struct block *b, const uint8_t *mask, ptrdiff_t first,
                    ptrdiff_t keys) {
    const struct attention_plan *p = job->plan;
    const struct numbers *numbers = job->operands[NUMBERS];
    for (ptrdiff_t row = 0; row < b->rows; row++) {
        float *scores = b->scores + b->score_rows[row];
        const uint8_t *own = mask ? mask + (row * p->mask_stride + first) * mask_bytes(p) : NULL;
        ptrdiff_t seen = max(0, min(keys, b->first + row + p->reach - first));
        switch (p->masking) {
        case UNMASKED: scale_and_mask(UNMASKED, scores, own, seen, numbers); break;
        case ADD: scale_and_mask(ADD, scores, own, seen, numbers); break;
        case FILL_WHERE_FALSE: scale_and_mask(FILL_WHERE_FALSE, scores, own, seen, numbers); break;
        default: scale_and_mask(FILL_WHERE_TRUE, scores, own, seen, numbers);
        }
        fill_elements(scores + seen, -INFINITY, round_up(keys, LINE) - seen);
        float highest = highest_of(scores, keys, b->highest[row]);
        float centre = highest == -INFINITY ? 0 : highest;
        b->recent_totals[row] = exponentiate(scores, keys, centre);
        b->decays[row] = b->highest[row] - centre, b->highest[row] = highest;
    }
    if (first) {
        fill_elements(b->decays + b->rows, 0, round_up(b->rows, LINE) - b->rows);
        exponentiate(b->decays, b->rows, 0);
    }
    for (ptrdiff_t row = 0; row < b->rows; row++)
        b->totals[row] = (first ? b->totals[row] * b->decays[row] : 0) + b->recent_totals[row];
}

// Each block of keys is summed apart, so that a long sum does not drift.
static void add_recent_sums(const struct attention_plan *p, const struct block *b) {
    for (ptrdiff_t row = 0; row < b->rows; row++) {
        float *sums = b->sums + b->sum_rows[row], *recent = b->recent_sums + b->sum_rows[row];
        vec decay = vec_splat(b->decays[row]);
        for (ptrdiff_t i = 0, width = p->width; i < width; i += LANES)
            vec_store(sums + i, vec_madd(vec_load(recent + i), vec_load(sums + i), decay));
    }
}

static void store_rows(const struct attention_plan *p, const struct block *b, float *output) {
    for (ptrdiff_t row = 0; row < b->rows; row++, output += p->output_stride) {
        float total = b->totals[row], *sums = b->sums + b->sum_rows[row];
        vec share = vec_splat(1 / total);
        if (!(total > 0))
            fill_elements(output, p->zeroing >= (total == 0 ? EMPTY_ROWS : NAN_ROWS) ? 0 : NAN, p->width);
        else
            for (ptrdiff_t i = 0, width = p->width; i < width; i += LANES)
                vec_store_upto(output + i, vec_mul(vec_load(sums + i), share), width - i);
    }
}

static void run_block(const struct job *job, const struct item *item) {
    const struct attention_plan *p = job->plan;
    ptrdiff_t index = item->index, at[LOOPED], mask_at[LOOPED];
    ptrdiff_t first = peel(&index, ceil_div(p->queries, p->block_queries)) * p->block_queries;
    loops_offsets(at, &p->heads, p->heads.rank, index);
    loops_offsets(mask_at, &p->masks, p->masks.rank, index);
    const float *q = (const float *)job->operands[Q] + at[0] + first * p->q_stride;
    const float *k = (const float *)job->operands[K] + at[1], *v = (const float *)job->operands[V] + at[2];
    const uint8_t *mask = job->operands[MASK];
    mask = p->masking == UNMASKED ? NULL : mask + (mask_at[0] + first * p->mask_stride) * mask_bytes(p);

    struct block b = start_block(p, item->scratch, first);
    for (ptrdiff_t key = 0, end = min(p->keys, first + b.rows - 1 + p->reach); key < end;
         key += p->block_keys) {
        ptrdiff_t keys = min(p->block_keys, end - key);
        score(p, &b, q, k + key * p->k_stride, keys);
        weigh(job, &b, mask, key, keys);
        float *sums = key ? b.recent_sums : b.sums;
        multiply_by(product(&b, b.scores, b.score_rows, keys, sums, b.sum_rows, p->width),
                    v + key * p->v_stride, p->v_stride, b.panels);
        if (key)
            add_recent_sums(p, &b);
    }
    store_rows(p, &b, (float *)job->output + at[3] + first * p->output_stride);
}

static int64_t extent(const struct loops *loops, int array, ptrdiff_t rows, ptrdiff_t stride, int64_t row) {
    return loops_end(loops, array) + (int64_t)(rows - 1) * stride + row;
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct attention_plan *p = job->plan;
    REQUIRE(loops_are_valid(&p->heads, 0) && loops_are_valid(&p->masks, 0));
    REQUIRE(p->queries >= 1 && p->keys >= 1 && is_block(p->depth) && is_block(p->width));
    REQUIRE(is_block(p->block_queries) && is_block(p->block_keys) && p->reach >= 0 && p->reach <= p->keys);
    REQUIRE(p->q_stride >= 0 && p->k_stride >= 0 && p->v_stride >= 0 && p->output_stride >= 0);
    REQUIRE(p->k_depth_stride == 1 || (p->k_depth_stride >= 0 && p->k_stride == 1));
    REQUIRE(p->mask_stride >= 0 && UNMASKED <= p->masking && p->masking <= FILL_WHERE_TRUE);
    int64_t key = (int64_t)(p->depth - 1) * p->k_depth_stride + 1;
    needs[Q] = extent(&p->heads, 0, p->queries, p->q_stride, p->depth) * SIZE;
    needs[K] = extent(&p->heads, 1, p->keys, p->k_stride, key) * SIZE;
    needs[V] = extent(&p->heads, 2, p->keys, p->v_stride, p->width) * SIZE;
    needs[OUTPUT] = extent(&p->heads, 3, p->queries, p->output_stride, p->width) * SIZE;
    needs[MASK] = extent(&p->masks, 0, p->queries, p->mask_stride, p->keys) * mask_bytes(p);
    needs[NUMBERS] = sizeof(struct numbers);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct attention_plan *p = job->plan;
    ptrdiff_t items = loops_count(&p->heads, p->heads.rank) * ceil_div(p->queries, p->block_queries);
    return (struct work){.main = {run_block, items}, .scratch_bytes = scratch_size(p) * SIZE};
}

DRIVER(attention, own_operands, &loops_struct, &loop_struct);
