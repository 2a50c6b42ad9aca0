# cython: language_level=3, auto_pickle=False, binding=False
"""The bridge to the C core: each call checks its plan, takes its buffers and releases the GIL.

A plan is a dict with the fields of its struct in _neon/jobs.h.
"""

import os

include "_core_checks.pxi"

PADDINGS = {"constant": PAD_CONSTANT, "edge": PAD_EDGE, "reflect": PAD_REFLECT}
CURVES = {
    "none": NO_CURVE, "sigmoid": SIGMOID, "tanh": TANH, "log": LOG, "silu": SILU,
    "hardswish": HARDSWISH, "hardsigmoid": HARDSIGMOID, "prelu": PRELU,
}
METHODS = {"direct": DIRECT, "winograd": WINOGRAD, "depthwise": DEPTHWISE, "max": MAX_POOL, "average": AVERAGE_POOL}
STAGES = {"input": INPUT_STAGE, "filter": FILTER_STAGE, "output": OUTPUT_STAGE}


cdef tuple usable_backends():
    names = []
    while backend_at(len(names)):
        names.append(backend_at(len(names)).name.decode())
    if not names:
        raise ImportError("this CPU runs none of the back ends that ARMKERNELS_BUILD_BACKENDS chose for this build")
    return tuple(names)


BACKENDS = usable_backends()
BACKEND = os.environ.get("ARMKERNELS_BACKEND") or BACKENDS[0]
if BACKEND not in BACKENDS:
    raise ImportError(f"ARMKERNELS_BACKEND is {BACKEND!r}, but this build and CPU have: {', '.join(BACKENDS)}")
if not work_init():
    raise MemoryError("armkernels could not set up its thread-local scratch")

cdef const backend *active = backend_at(BACKENDS.index(BACKEND))
LANES, PANEL, TILE_ROWS = active.lanes, active.panel, active.tile_rows
OPENMP = work_has_openmp()


def openmp_threads():
    return work_openmp_threads()


def usable_cpus():
    return work_usable_cpus()


cdef (size_t, size_t) bounds(const Py_buffer *view) noexcept:
    cdef size_t low = <size_t>view.buf, high = low + view.itemsize
    cdef int i
    for i in range(view.ndim):
        if view.strides[i] < 0:
            low += (view.shape[i] - 1) * view.strides[i]
        else:
            high += (view.shape[i] - 1) * view.strides[i]
    return low, high


def may_overlap(first, second):
    """np.may_share_memory, at a fraction of its cost when the caches are cold."""
    cdef Buffers held = Buffers()
    cdef (size_t, size_t) a = bounds(held.take(first, PyBUF_STRIDES)), b = bounds(held.take(second, PyBUF_STRIDES))
    return a[0] < b[1] and b[0] < a[1]


cdef int run(work described) except -1:
    cdef bint done
    with nogil:
        done = work_run(&described)
    if not done:
        raise MemoryError(f"could not allocate {work_scratch_bytes(&described)} bytes of scratch")


@cython.final
cdef class ConvPlan:
    """A convolution or pooling of one shape, checked once and run many times."""

    cdef conv_plan plan
    cdef Py_ssize_t inputs, outputs, biases
    cdef readonly int64_t weight_floats, scratch_bytes

    def __cinit__(self, dict plan not None):
        self.inputs, self.outputs = addressable(source_extent(plan["input"])), addressable(extent(plan["output"]))
        self.plan = plan
        check_conv(&self.plan, plan)
        self.biases = 0 if self.plan.method in (MAX_POOL, AVERAGE_POOL) else self.plan.output.channels + LANES
        self.weight_floats = addressable(active.weight_floats(&self.plan))
        cdef conv_job job
        job.plan, job.input, job.output.data = self.plan, NULL, NULL
        cdef work described = active.conv(&job)
        self.scratch_bytes = work_scratch_bytes(&described)

    def run(self, x, weights, bias, activation, residual, out):
        cdef Buffers held = Buffers()
        cdef conv_job job
        job.plan = self.plan
        job.input = held.floats(x, self.inputs)
        job.weights = held.floats(weights, self.weight_floats) if self.weight_floats else NULL
        job.output = held.results(out, residual, self.outputs, bias, self.biases, activation, self.plan.output.channels)
        run(active.conv(&job))

    def transform_weights(self, plain, out):
        """Turns plain Winograd panels into the transformed ones that this plan reads."""
        require(self.plan.method == WINOGRAD and not self.plan.expand_weights, "method")
        cdef Buffers held = Buffers()
        cdef conv_job job
        job.plan = self.plan
        job.plan.expand_weights = True
        job.weights = held.floats(plain, active.weight_floats(&job.plan))
        job.output.data = held.floats(out, self.weight_floats, PyBUF_WRITABLE)
        run(active.winograd_weights(&job))


@cython.final
cdef class MatmulPlan:
    """A batch of matrix products. `run` is ConvPlan's, with B for the input and A for the weights."""

    cdef matmul_job job
    cdef Py_ssize_t inputs, outputs
    cdef readonly int64_t weight_floats, scratch_bytes

    def __cinit__(self, dict plan not None, axes):
        b = plan["b"]
        steps, a_end, b_end = read_batch(&self.job.batch, axes)
        self.job.plan = plan
        require_threads(self.job.plan.threads)
        require_sizes(plan, ("block_rows", "block_columns", "pass_depth"), 1, MAX_BLOCK)
        require(plan["rows"] >= 1 and plan["a_stride"] >= 0 and b["height"] * b["width"] >= 1, "sizes")
        require(plan["pack"] or b["height"] == b["pixel_stride"] == 1, "pack")
        self.weight_floats = addressable(a_end + (plan["rows"] - 1) * plan["a_stride"] + b["channels"])
        self.inputs = addressable(b_end + extent(b))
        self.outputs = addressable(steps * plan["rows"] * b["height"] * b["width"])
        cdef work described = active.matmul(&self.job)
        self.scratch_bytes = work_scratch_bytes(&described)

    def run(self, x, weights, bias, activation, residual, out):
        cdef Buffers held = Buffers()
        cdef matmul_job job = self.job
        rows = job.plan.rows
        job.a = held.floats(weights, self.weight_floats)
        job.b = held.floats(x, self.inputs)
        job.output = held.results(out, residual, self.outputs, bias, 0 if bias is None else rows, activation, rows)
        run(active.matmul(&job))


def stage(dict plan not None, x, scales, bias, activation, out):
    cdef Buffers held = Buffers()
    cdef stage_job job
    cdef stage_plan *p = &job.plan
    job.plan = plan
    require_threads(p.threads)
    require(active.has_variant(p.tile, p.kernel) and p.points.height == (plan["tile"] + p.kernel - 1) ** 2, "variant")
    require((p.points.samples, p.points.channels) == (p.images.samples, p.images.channels), "points")
    require(p.points.channel_stride == 1 and p.points.width >= p.tiles_across >= 1, "points")
    require_sizes(plan, ("top", "left"), 0, 0 if p.kind == OUTPUT_STAGE else MAX_REACH)
    job.scales = held.floats(scales, p.points.height)
    channels = p.images.channels
    if p.kind == OUTPUT_STAGE:
        require((p.tiles_across - 1) * p.tile < p.images.width, "tiles")
        require((p.points.width - 1) // p.tiles_across * p.tile < p.images.height, "tiles")
        job.input = held.floats(x, extent(plan["points"]))
        job.output = held.results(out, None, extent(plan["images"]), bias, channels + LANES, activation, channels)
    else:
        job.input = held.floats(x, source_extent(plan["images"]))
        job.output.data = held.floats(out, extent(plan["points"]), PyBUF_WRITABLE)
    run(active.stage(&job))


@cython.final
cdef class TransposePlan:
    """A batch of 2-D transposes."""

    cdef transpose_job job
    cdef Py_ssize_t input_bytes, output_bytes

    def __cinit__(self, dict plan not None, axes):
        self.job.plan = plan
        _, input_end, output_end = read_batch(&self.job.batch, axes)
        require_threads(self.job.plan.threads)
        require_sizes(plan, ("rows", "columns", "element_size", "input_stride", "output_stride"), 1, PY_SSIZE_T_MAX)
        require(self.job.batch.rank >= 1, "rank")
        rows, columns, size = plan["rows"], plan["columns"], plan["element_size"]
        self.input_bytes = input_end + (rows - 1) * plan["input_stride"] + columns * size
        self.output_bytes = output_end + (columns - 1) * plan["output_stride"] + rows * size

    def run(self, x, out):
        cdef Buffers held = Buffers()
        cdef transpose_job job = self.job
        job.input = held.bytes(x, self.input_bytes)
        job.output = held.bytes(out, self.output_bytes, PyBUF_WRITABLE)
        run(active.transpose(&job))


@cython.final
cdef class PadPlan:
    """The padding of a batch of planes."""

    cdef pad_job job
    cdef Py_ssize_t input_bytes, output_bytes

    def __cinit__(self, dict plan not None):
        self.job.plan = plan
        require_threads(self.job.plan.threads)
        require_sizes(plan, ("height", "width", "top", "bottom", "left", "right"), 0, PY_SSIZE_T_MAX)
        pixels = plan["height"] * plan["width"]
        padded = (plan["top"] + plan["height"] + plan["bottom"]) * (plan["left"] + plan["width"] + plan["right"])
        require(min(plan["planes"], plan["pixel_bytes"], padded) >= 1, "sizes")
        require(self.job.plan.padding == PAD_CONSTANT or pixels > 0, "padding")
        self.input_bytes = plan["planes"] * pixels * plan["pixel_bytes"]
        self.output_bytes = plan["planes"] * padded * plan["pixel_bytes"]

    def run(self, x, bytes fill not None, out):
        cdef Buffers held = Buffers()
        cdef pad_job job = self.job
        require(len(fill) >= 1, "fill")
        job.input = held.bytes(x, self.input_bytes)
        job.fill, job.fill_bytes = fill, len(fill)
        job.output = held.bytes(out, self.output_bytes, PyBUF_WRITABLE)
        run(active.pad(&job))


@cython.final
cdef class ScaleAddPlan:
    """Runs of values that share a scale and a bias. With no `x`, `run` writes the bias alone."""

    cdef scale_add_job job
    cdef Py_ssize_t count, parameters

    def __cinit__(self, dict plan not None):
        self.job.plan = plan
        require_threads(self.job.plan.threads)
        require_sizes(plan, ("samples", "sample_size", "period", "plane"), 1, PY_SSIZE_T_MAX)
        self.count, self.parameters = plan["samples"] * plan["sample_size"], plan["samples"] * plan["period"]

    def run(self, x, scale, bias, activation, residual, out):
        cdef Buffers held = Buffers()
        cdef scale_add_job job = self.job
        job.input = NULL if x is None else held.floats(x, self.count)
        job.scale = NULL if x is None else held.floats(scale, self.parameters)
        job.output = held.results(out, residual, self.count, bias, self.parameters, activation, self.parameters)
        run(active.scale_add(&job))


def from_frame(frame, scale, bias, dict output not None, int threads, out):
    """`frame` is (N, H, W, C) bytes with any strides, which its own buffer supplies."""
    cdef Buffers held = Buffers()
    cdef frame_job job
    cdef Py_buffer *view = held.take(frame, PyBUF_STRIDES)
    cdef layout *f = &job.plan.frame
    cdef layout *o = &job.plan.output
    require_threads(threads)
    require(view.ndim == 4 and view.itemsize == 1 and view.len > 0 and view.shape[3] in (1, 3), "frame")
    f.samples, f.height, f.width, f.channels = view.shape[0], view.shape[1], view.shape[2], view.shape[3]
    f.sample_stride, f.row_stride = view.strides[0], view.strides[1]
    f.pixel_stride, f.channel_stride = view.strides[2], view.strides[3]
    job.plan.output, job.plan.threads = output, threads
    require((f.samples, f.channels, f.height, f.width) == (o.samples, o.channels, o.height, o.width), "output")
    require(o.pixel_stride == 1 or (o.pixel_stride == o.channels and o.channel_stride == 1), "output")
    for c in range(f.channels):
        job.plan.scale[c], job.plan.bias[c] = scale[c], bias[c]
    job.input = <uint8_t *>view.buf
    job.output = held.floats(out, extent(output), PyBUF_WRITABLE)
    run(active.frame(&job))


def resample(dict plan not None, bint average, x, out):
    """Resizes, or with `average` takes the global average."""
    cdef Buffers held = Buffers()
    cdef resample_job job
    job.plan = plan
    require_threads(job.plan.threads)
    require_sizes(plan, ("planes", "channels", "height", "width", "new_height", "new_width"), 1, PY_SSIZE_T_MAX)
    maps = plan["planes"] * plan["channels"]
    job.input = held.floats(x, maps * plan["height"] * plan["width"])
    job.output = held.floats(out, maps * plan["new_height"] * plan["new_width"], PyBUF_WRITABLE)
    run(active.global_average(&job) if average else active.resize(&job))
