# What stands between a slip in Python and a stray write. Plans are checked in Python's unbounded
# integers, so a size that passes can't overflow in C, and no buffer is taken without its size.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY

MAX_THREADS = 1024
MAX_REACH = 2**20  # of a padding, a stride or a dilated kernel

cdef enum:
    MAX_BUFFERS = 6
    MAX_BLOCK = 65536  # of anything that sizes scratch


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"armkernels made an invalid plan ({what}); please report this")


cdef int require_sizes(dict plan, tuple names, least, most) except -1:
    for name in names:
        require(least <= plan[name] <= most, name)


cdef int require_threads(int threads) except -1:
    require(1 <= threads <= MAX_THREADS, "threads")


cdef object extent(dict l):
    """The elements that an array needs, to hold a layout."""
    require_sizes(l, ("samples", "channels"), 1, PY_SSIZE_T_MAX)
    require_sizes(l, ("height", "width", "offset", "sample_stride", "channel_stride", "row_stride", "pixel_stride"), 0, PY_SSIZE_T_MAX)
    if l["height"] == 0 or l["width"] == 0:
        return 0
    return (
        l["offset"] + 1 + (l["samples"] - 1) * l["sample_stride"] + (l["channels"] - 1) * l["channel_stride"]
        + (l["height"] - 1) * l["row_stride"] + (l["width"] - 1) * l["pixel_stride"]
    )


cdef object source_extent(dict l):
    """The same for an input, whose windows may read to the end of the last sample."""
    return max(extent(l), l["offset"] + l["samples"] * l["sample_stride"])


cdef Py_ssize_t addressable(count) except -1:
    if count > PY_SSIZE_T_MAX // sizeof(float):
        raise MemoryError(f"{count} float32 values are more than this process can address")
    return count


cdef int check_axis(dict a, size, outputs) except -1:
    require_sizes(a, ("kernel", "stride", "dilation"), 1, MAX_REACH)
    require_sizes(a, ("taps",), 1, a["kernel"])
    require_sizes(a, ("block",), 1, min(outputs, MAX_BLOCK))
    span = (a["kernel"] - 1) * a["dilation"]
    require(span <= MAX_REACH, "dilation")
    require(abs(a["before"]) + max(size, outputs * a["stride"]) + span <= PY_SSIZE_T_MAX - 8 * MAX_REACH, "reach")
    require(a["taps"] == 1 or (a["block"] - 1) * a["stride"] + (a["taps"] - 1) * a["dilation"] < MAX_BLOCK, "window")


cdef int check_conv(const conv_plan *p, dict plan) except -1:
    require_threads(p.threads)
    check_axis(plan["y"], p.input.height, p.output.height)
    check_axis(plan["x"], p.input.width, p.output.width)
    require_sizes(plan, ("block_channels", "pass_channels"), 1, MAX_BLOCK)
    require(p.input.samples == p.output.samples, "samples")
    require(p.padding == PAD_CONSTANT or (p.input.height > 0 and p.input.width > 0), "padding")
    require(p.groups > 0 and p.input.channels % p.groups == 0 and p.output.channels % p.groups == 0, "groups")
    cdef Py_ssize_t filters = p.output.channels // p.groups
    if p.method == DIRECT:
        require(p.block_channels % (filters if p.block_channels >= filters else active.panel) == 0, "block_channels")
        require(p.y.taps == 1 or p.x.taps == p.x.kernel, "taps")
    elif p.method == WINOGRAD:
        require(active.has_variant(p.tile, p.y.kernel) and p.y.kernel == p.x.kernel and p.groups == 1, "variant")
        require_sizes(plan, ("block_tiles",), 1, min(MAX_BLOCK, 2**24 // p.input.channels))
    else:
        require(p.groups == p.input.channels == p.output.channels, "groups")
        require(p.planar or p.block_channels % active.lanes == 0, "block_channels")
        require(not p.planar or p.x.taps == 1 or p.x.stride <= 2, "taps")


cdef tuple read_batch(batch *loops, axes):
    """Fills `loops` from (size, stride, stride) triples. Returns its steps, and its last two offsets."""
    require(len(axes) <= MAX_RANK, "rank")
    steps, first_end, second_end = 1, 0, 0
    loops.rank = len(axes)
    for i, (size, first, second) in enumerate(axes):
        require(size >= 1 and first >= 0 and second >= 0, "batch")
        loops.sizes[i], loops.strides[i][0], loops.strides[i][1] = size, first, second
        steps, first_end, second_end = steps * size, first_end + (size - 1) * first, second_end + (size - 1) * second
    return steps, first_end, second_end


@cython.final
@cython.internal
cdef class Buffers:
    """Holds one call's buffers until it returns."""

    cdef Py_buffer views[MAX_BUFFERS]
    cdef int count

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            PyBuffer_Release(&self.views[i])

    cdef Py_buffer *take(self, array, int flags) except NULL:
        require(self.count < MAX_BUFFERS, "buffers")
        PyObject_GetBuffer(array, &self.views[self.count], flags)
        self.count += 1
        return &self.views[self.count - 1]

    cdef uint8_t *bytes(self, array, Py_ssize_t count, int flags=PyBUF_SIMPLE) except? NULL:
        cdef Py_buffer *view = self.take(array, flags)
        require(0 <= count <= view.len, "a buffer is too short")
        return <uint8_t *>view.buf

    cdef float *floats(self, array, Py_ssize_t count, int flags=PyBUF_SIMPLE) except? NULL:
        cdef Py_buffer *view = self.take(array, flags)
        require(count >= 0 and <size_t>count <= view.len // sizeof(float), "a buffer is too short")
        require(<size_t>view.buf % sizeof(float) == 0 or count == 0, "a buffer is misaligned")
        return <float *>view.buf

    cdef output results(
        self, out, residual, Py_ssize_t count, bias, Py_ssize_t biases, activation, Py_ssize_t channels
    ) except *:
        """`activation` is (curve, low, high, slopes). The bias is optional only if `biases` is 0."""
        cdef output o
        o.data = self.floats(out, count, PyBUF_WRITABLE)
        o.residual = NULL if residual is None else self.floats(residual, count)
        o.bias = self.floats(bias, biases) if biases else NULL
        o.activation.curve, slopes = activation[0], activation[3]
        o.activation.clamp.low, o.activation.clamp.high = activation[1], activation[2]
        o.activation.clamp.applies = o.activation.clamp.low != -INFINITY or o.activation.clamp.high != INFINITY
        o.activation.slopes = self.floats(slopes, channels) if o.activation.curve == PRELU else NULL
        return o
