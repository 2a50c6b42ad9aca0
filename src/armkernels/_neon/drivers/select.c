// Takes the best few of each row of scores: top-k, or with boxes, greedy non-maximum suppression. There
// each box in turn is compared with vectors of those kept before it, until one suppresses it.
#include "simd/vector.h"
#include "tournament.h"

OWN_OPERANDS(SCORES = INPUT, BOXES = WEIGHTS, THRESHOLDS = BIAS, STARTS_CLASS = RESIDUAL);

// The scores are [row][length], and the output is [row][most] indices as int64, filled up with -1.
// `rows_per_sample` rows share their boxes, [length][left, top, right, bottom]; it is 0 without boxes. The
// thresholds are of overlap, and with `has_floor`, of scores.
PLAN_STRUCT(select_plan, { ptrdiff_t rows, length, most, order, rows_per_sample, has_floor; });

// AS_GIVEN takes no scores, but a byte for each box: whether those before it are of another class.
enum order { AS_GIVEN, LARGEST, SMALLEST };

enum { GROUP = 16 }; // boxes compared between looks at the result

// The scratch starts with an array of these. The last is filled up with empty boxes, which overlap nothing.
struct group {
    float left[GROUP], top[GROUP], right[GROUP], bottom[GROUP], area[GROUP];
};

struct box {
    float left, top, right, bottom;
};

INLINE float area_of(struct box b) { return (b.right - b.left) * (b.bottom - b.top); }

// How much of each interval lies between `low` and `high`.
INLINE vec overlap(const float *starts, const float *ends, float low, float high) {
    return vec_sub(vec_clamp(vec_load(ends), vec_splat(low), vec_splat(high)),
                   vec_clamp(vec_load(starts), vec_splat(low), vec_splat(high)));
}

// The threshold multiplies the union, since armv7 has no exact division.
static bool is_suppressed(struct box b, const struct group *kept, ptrdiff_t count, float threshold) {
    for (const struct group *g = kept; count > 0; g++, count -= GROUP) {
        vec hits = vec_splat(0);
        UNROLL
        for (int i = 0; i < GROUP; i += LANES) {
            vec both = vec_mul(overlap(g->left + i, g->right + i, b.left, b.right),
                               overlap(g->top + i, g->bottom + i, b.top, b.bottom));
            vec either = vec_sub(vec_add(vec_load(g->area + i), vec_splat(area_of(b))), both);
            hits = vec_if_less(vec_mul(either, vec_splat(threshold)), both, vec_splat(1), hits);
        }
        if (vec_sum(hits) > 0)
            return true;
    }
    return false;
}

static void keep(struct group *kept, ptrdiff_t count, struct box b) {
    struct group *g = &kept[count / GROUP];
    ptrdiff_t at = count % GROUP;
    if (at == 0)
        memset(g, 0, sizeof *g);
    g->left[at] = b.left, g->top[at] = b.top, g->right[at] = b.right, g->bottom[at] = b.bottom;
    g->area[at] = area_of(b);
}

static ptrdiff_t groups_of(const struct select_plan *p) {
    return p->rows_per_sample ? ceil_div(p->most, GROUP) : 0;
}

static void select_row(const struct job *job, ptrdiff_t row, struct group *kept) {
    const struct select_plan p = *(const struct select_plan *)job->plan;
    const uint8_t *starts_class = job->operands[STARTS_CLASS];
    const float *thresholds = job->operands[THRESHOLDS];
    const struct box *boxes = job->operands[BOXES];
    int64_t *indices = (int64_t *)job->output + row * p.most;
    struct tournament t;
    t.top = 0;
    uint32_t floor = 0;
    if (p.order != AS_GIVEN) {
        // NaN is the largest number, but the worst score of a box.
        uint32_t nan = p.order == LARGEST && !p.rows_per_sample ? UINT32_MAX : WORST_KEY;
        uint32_t flip = p.order == SMALLEST ? 1u << 31 : 0, *restrict keys =
                                                                (uint32_t *)(kept + groups_of(&p));
        const uint32_t *scores = (const uint32_t *)job->operands[SCORES] + row * p.length;
        for (ptrdiff_t i = 0; i < p.length; i++)
            keys[i] = key_of(scores[i] ^ flip, nan);
        tournament_start(&t, keys, p.length);
        floor = p.has_floor ? key_of(((const uint32_t *)thresholds)[1] ^ flip, UINT32_MAX) : 0;
    }
    boxes = p.rows_per_sample ? boxes + row / p.rows_per_sample * p.length : NULL;
    ptrdiff_t taken = 0;
    for (ptrdiff_t turn = 0, rivals = 0, i; turn < p.length && taken < p.most; turn++) {
        if (p.order == AS_GIVEN)
            i = turn, rivals = starts_class[i] ? 0 : rivals;
        else if (best_key(&t) > floor)
            i = take_best(&t);
        else
            break;
        if (boxes && boxes[i].left < boxes[i].right && boxes[i].top < boxes[i].bottom) { // false with NaN
            if (is_suppressed(boxes[i], kept, rivals, thresholds[0]))
                continue;
            keep(kept, rivals++, boxes[i]);
        }
        indices[taken++] = i;
    }
    while (taken < p.most)
        indices[taken++] = -1;
}

static ptrdiff_t rows_per_item(const struct select_plan *p) { return ceil_div(ITEM_ELEMENTS / 4, p->length); }

static void run_rows(const struct job *job, const struct item *item) {
    const struct select_plan *p = job->plan;
    ptrdiff_t count = rows_per_item(p), first = item->index * count;
    for (ptrdiff_t row = first; row < min(first + count, p->rows); row++)
        select_row(job, row, item->scratch);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct select_plan *p = job->plan;
    REQUIRE(p->rows >= 1 && 1 <= p->most && p->most <= p->length && p->length <= INT32_MAX);
    REQUIRE(AS_GIVEN <= p->order && p->order <= SMALLEST && p->rows_per_sample >= 0);
    needs[SCORES] = p->order == AS_GIVEN ? 0 : (int64_t)p->rows * p->length * sizeof(float);
    needs[STARTS_CLASS] = p->order == AS_GIVEN ? p->length : 0;
    if (p->rows_per_sample)
        needs[BOXES] = (int64_t)ceil_div(p->rows, p->rows_per_sample) * p->length * sizeof(struct box);
    needs[THRESHOLDS] = (p->has_floor ? 2 : p->rows_per_sample ? 1 : 0) * sizeof(float);
    needs[OUTPUT] = (int64_t)p->rows * p->most * sizeof(int64_t);
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct select_plan *p = job->plan;
    return (struct work){.main = {run_rows, ceil_div(p->rows, rows_per_item(p))},
                         .scratch_bytes = (int64_t)groups_of(p) * sizeof(struct group) +
                                          (p->order == AS_GIVEN ? 0 : tournament_bytes(p->length))};
}

DRIVER(select, own_operands);
