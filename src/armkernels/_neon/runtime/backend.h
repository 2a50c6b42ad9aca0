// A back end is the drivers for one element type, compiled against one vector header.
#pragma once

#include "job.h"

struct backend {
    const char *name, *element;
    int lanes, elements, panel, sum_rows, depth_unit, unit_cost; // simd/vector.h explains them
    const struct driver *const *drivers;                         // NULL after the last
};

// The back ends that were built and that this CPU runs, best first; NULL after the last.
const struct backend *backend_at(int index);
