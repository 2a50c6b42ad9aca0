// Puts Winograd's transformed weights before each plain panel. winograd.c has both orders.
#include "drivers.h"
#include "kernels/winograd.h"

enum { FILTERS = 8 }; // at a time, so that their taps stay in L1

PLAN_STRUCT(winograd_weights_plan, { ptrdiff_t tile, kernel, panels, inputs; });

static int64_t panel_size(const struct winograd_weights_plan *p, bool plain) {
    int64_t side = plain ? 0 : p->tile + p->kernel - 1;
    return (side * side + p->kernel * p->kernel) * p->inputs * PANEL;
}

static void transform_panel(const struct job *job, const struct item *item) {
    const struct winograd_weights_plan *p = job->plan;
    const struct variant *variant = winograd_variant(p->tile, p->kernel);
    const element *taps = (const element *)job->input + item->index * panel_size(p, true);
    element *points = (element *)job->output + item->index * panel_size(p, false), *expanded = item->scratch;
    ptrdiff_t side = p->tile + p->kernel - 1;
    memcpy(points + side * side * p->inputs * PANEL, taps, panel_size(p, true) * SIZE);
    for (ptrdiff_t first = 0; first < p->inputs;
         first += FILTERS, taps += FILTERS * p->kernel * p->kernel * PANEL)
        for (ptrdiff_t row = 0, filters = min(FILTERS, p->inputs - first); row < side; row++) {
            variant->filter(&(struct filter_panel){taps, filters, expanded, row});
            for (ptrdiff_t x = 0; x < side; x++)
                for (ptrdiff_t i = 0; i < filters; i++)
                    memcpy(points + ((row * side + x) * p->inputs + first + i) * PANEL,
                           expanded + (i * side + x) * PANEL, PANEL * SIZE);
        }
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct winograd_weights_plan *p = job->plan;
    REQUIRE(winograd_variant(p->tile, p->kernel) && p->panels >= 1 && p->inputs >= 1);
    needs[INPUT] = p->panels * panel_size(p, true) * SIZE;
    needs[OUTPUT] = p->panels * panel_size(p, false) * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    const struct winograd_weights_plan *p = job->plan;
    return (struct work){.main = {transform_panel, p->panels},
                         .scratch_bytes = FILTERS * (p->tile + p->kernel - 1) * PANEL * SIZE};
}

DRIVER(winograd_weights, "");
