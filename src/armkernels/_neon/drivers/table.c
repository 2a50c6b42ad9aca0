// The one symbol through which the runtime reaches a back end.
#include "drivers.h"
#include "kernels/winograd.h"
#include "runtime/backend.h"

#define QUOTE(word) #word
#define NAME_OF(backend) QUOTE(backend)

static bool has_variant(ptrdiff_t tile, ptrdiff_t kernel) { return winograd_variant(tile, kernel) != NULL; }

static int64_t weight_floats(const struct conv_plan *plan) {
    switch (plan->method) {
    case DIRECT: return direct_weight_floats(plan);
    case WINOGRAD: return winograd_weight_floats(plan);
    default: return stencil_weight_floats(plan);
    }
}

static struct work conv_work(const struct conv *conv) {
    enum method method = conv->plan.method;
    struct work work = (method == DIRECT     ? direct_work
                        : method == WINOGRAD ? winograd_work
                                             : stencil_work)(conv);
    work.input = conv->input;
    work.output = conv->output.data;
    return work;
}

const struct backend PER_BACKEND(backend) = {
    .name = NAME_OF(BACKEND),
    .lanes = LANES,
    .panel = PANEL,
    .tile_rows = TILE_ROWS,
    .has_variant = has_variant,
    .weight_floats = weight_floats,
    .conv = conv_work,
    .winograd_weights = winograd_weights_work,
    .stage = stage_work,
    .matmul = matmul_work,
    .transpose = transpose_work,
    .pad = pad_work,
    .scale_add = scale_add_work,
    .frame = frame_work,
    .resize = resize_work,
    .global_average = global_average_work,
};
