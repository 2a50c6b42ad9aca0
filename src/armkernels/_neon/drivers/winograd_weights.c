// Turns plain panels of weights into Winograd's transformed ones. winograd.c has both orders.
#include "drivers.h"
#include "kernels/winograd.h"

struct winograd_weights_plan {
    ptrdiff_t tile, kernel, panels, inputs;
};

static int64_t panel_size(const struct winograd_weights_plan *p, bool plain) {
    int64_t side = plain ? p->kernel : p->tile + p->kernel - 1;
    return side * side * p->inputs * PANEL;
}

static void transform_panel(const struct job *job, const struct item *item) {
    const struct winograd_weights_plan *p = job->plan;
    struct filter_panel panel = {.taps = (const element *)job->input + item->index * panel_size(p, true),
                                 .filters = p->inputs,
                                 .channels = PANEL,
                                 .points = (element *)job->output + item->index * panel_size(p, false),
                                 .point_stride = p->inputs * PANEL};
    for (ptrdiff_t side = p->tile + p->kernel - 1; panel.row < side;
         panel.row++, panel.points += side * panel.point_stride)
        winograd_variant(p->tile, p->kernel)->filter(&panel);
}

static const char *check(const struct job *job, int64_t needs[]) {
    const struct winograd_weights_plan *p = job->plan;
    REQUIRE(winograd_variant(p->tile, p->kernel) && p->panels >= 1 && p->inputs >= 1);
    needs[INPUT] = p->panels * panel_size(p, true) * SIZE;
    needs[OUTPUT] = p->panels * panel_size(p, false) * SIZE;
    return NULL;
}

static struct work describe(const struct job *job) {
    return (struct work){
        .main = {transform_panel, ((const struct winograd_weights_plan *)job->plan)->panels}};
}

DRIVER(winograd_weights);
