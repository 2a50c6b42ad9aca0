// A back end is all the drivers, compiled against one vector header.
#pragma once

#include "jobs.h"
#include "runtime/work.h"

struct backend {
    const char *name;
    int lanes, panel, tile_rows;
    bool (*has_variant)(ptrdiff_t tile, ptrdiff_t kernel);
    int64_t (*weight_floats)(const struct conv_plan *);
    struct work (*conv)(const struct conv *);
    struct work (*winograd_weights)(const struct conv *); // from `weights` to `output.data`
    struct work (*stage)(const struct stage *);
    struct work (*matmul)(const struct matmul *);
    struct work (*transpose)(const struct transpose *);
    struct work (*pad)(const struct pad *);
    struct work (*scale_add)(const struct scale_add *);
    struct work (*frame)(const struct frame *);
    struct work (*resize)(const struct resample *);
    struct work (*global_average)(const struct resample *);
};

// The back ends that were built and that this CPU runs, best first; NULL after the last.
const struct backend *backend_at(int index);
