// Greedy non-maximum suppression. Each box in turn is compared with vectors of those kept before it, until
// one suppresses it. That is one item, since every answer depends on the earlier ones.
#include "drivers.h"
#include "simd/vector.h"

OWN_OPERANDS(BOXES = INPUT, THRESHOLD = WEIGHTS, STARTS_CLASS = BIAS);

// The boxes are [box][left, top, right, bottom], by class and then best first. STARTS_CLASS has a byte
// for each box, and so has the output: whether it is kept.
PLAN_STRUCT(nms_plan, { ptrdiff_t boxes; });

enum { GROUP = 16 }; // boxes compared between looks at the result

// The scratch is an array of these. The last is filled up with empty boxes, which overlap nothing.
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

static void run_boxes(const struct job *job, const struct item *item) {
    const struct nms_plan *p = job->plan;
    const struct box *boxes = job->operands[BOXES];
    const uint8_t *starts_class = job->operands[STARTS_CLASS];
    uint8_t *is_kept = job->output;
    struct group *kept = item->scratch;
    for (ptrdiff_t i = 0, count = 0; i < p->boxes; i++) {
        struct box b = boxes[i];
        count = starts_class[i] ? 0 : count;
        bool has_area = b.left < b.right && b.top < b.bottom; // false with NaN
        is_kept[i] = !has_area || !is_suppressed(b, kept, count, *(const float *)job->operands[THRESHOLD]);
        if (has_area && is_kept[i]) {
            struct group *g = &kept[count / GROUP];
            ptrdiff_t at = count++ % GROUP;
            if (at == 0)
                memset(g, 0, sizeof *g);
            g->left[at] = b.left, g->top[at] = b.top, g->right[at] = b.right, g->bottom[at] = b.bottom;
            g->area[at] = area_of(b);
        }
    }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct nms_plan *p = job->plan;
    REQUIRE(p->boxes >= 1);
    needs[BOXES] = (int64_t)p->boxes * sizeof(struct box);
    needs[THRESHOLD] = sizeof(float);
    needs[STARTS_CLASS] = needs[OUTPUT] = p->boxes;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct nms_plan *p = job->plan;
    return (struct work){.main = {run_boxes, 1},
                         .scratch_bytes = (int64_t)ceil_div(p->boxes, GROUP) * sizeof(struct group)};
}

DRIVER(nms, own_operands);
