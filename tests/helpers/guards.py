"""Arrays beside pages that no kernel may touch."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def copy_into(buffer, offset, array):
    copy = np.ndarray(array.shape, array.dtype, buffer, offset)
    copy[...] = array
    return copy


def guarded(array, at_end):
    """Copy an array so that it ends at, or starts after, an unreadable page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    buffer = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert _libc.mprotect(buffer.ctypes.data + start, page, 0) == 0, ctypes.get_errno()
    return copy_into(buffer, page + (room - array.nbytes if at_end else 0), array)


def guarded_call(network, inputs, at_end):
    """Call a network with its inputs, and the memory of its inner values, beside unreadable pages."""
    size = -(-network.plan(*inputs).activation_bytes // 64) * 64
    network._runner.arenas[:] = [
        guarded(np.full(max(size, 64), 0xFF, np.uint8), at_end)
    ]  # NaN, if it is read
    return network(*(guarded(x, at_end) for x in inputs))
