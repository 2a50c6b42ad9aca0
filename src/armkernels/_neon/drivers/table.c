// The one symbol through which the runtime reaches a back end.
#include "runtime/backend.h"
#include "simd/vector.h"

// setup.py compiles the same lists. The moves, in float32's build, serve every dtype.
// clang-format off
#define OF_EVERY_TYPE(X) X(arithmetic) X(chain) X(conv) X(resize)
#define IN_FLOATING_POINT(X) X(average) X(matmul)
#define IN_FLOAT32(X) \
    X(attention) X(byte_dot) X(camera) X(copy) X(cumulative) X(dot) X(frame) X(gather) X(grid) X(labels) X(normalise) \
    X(pad) X(recurrent) X(scale_add) X(select) X(stage) X(transpose) X(winograd_weights)

#if defined(ELEMENT_float32)
#define DRIVERS(X) OF_EVERY_TYPE(X) IN_FLOATING_POINT(X) IN_FLOAT32(X)
#elif FLOATING
#define DRIVERS(X) OF_EVERY_TYPE(X) IN_FLOATING_POINT(X)
#else
#define DRIVERS(X) OF_EVERY_TYPE(X)
#endif
// clang-format on

#define DECLARE(name) extern const struct driver PER_BACKEND(name##_driver);
DRIVERS(DECLARE)

#define TABLE_ROW(name) &PER_BACKEND(name##_driver),
static const struct driver *const drivers[] = {DRIVERS(TABLE_ROW) NULL};

const struct backend PER_BACKEND(backend) = {
    BACKEND_NAME, ELEMENT_NAME, LANES, ELEMENTS, PANEL, SUM_ROWS, DEPTH_UNIT, UNIT_COST, drivers,
};
