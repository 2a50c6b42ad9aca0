// The one symbol through which the runtime reaches a back end.
#include "runtime/backend.h"
#include "simd/vector.h"

// clang-format off
#define DRIVERS(X) \
    X(arithmetic) X(average) X(camera) X(chain) X(conv) X(copy) X(dot) X(frame) X(matmul) X(nms) \
    X(normalise) X(pad) X(resize) X(scale_add) X(stage) X(transpose) X(winograd_weights)
// clang-format on

#define DECLARE(name) extern const struct driver PER_BACKEND(name##_driver);
DRIVERS(DECLARE)

#define TABLE_ROW(name) &PER_BACKEND(name##_driver),
static const struct driver *const drivers[] = {DRIVERS(TABLE_ROW) NULL};

const struct backend PER_BACKEND(backend) = {
    BACKEND_NAME, ELEMENT_NAME, LANES, ELEMENTS, PANEL, SUM_ROWS, DEPTH_UNIT, drivers,
};
