"""No kernel touches a byte outside its arrays, or needs them aligned.

A failure here ends the process with SIGSEGV or SIGBUS. Sanitizers are no substitute: on armv7, ASan
misses NEON's loads and stores.
"""

import numpy as np
import pytest
from calls import KERNELS, in_both_layouts
from guards import copy_into, guarded
from support import EMULATED, assert_same_bits, bits

SHAPES = [(1, 1, 1, 1), (1, 3, 2, 5), (2, 17, 3, 27)]
if not EMULATED:
    SHAPES += [(1, 16, 4, 32), (1, 5, 7, 49), (1, 70, 6, 7)]


def shifted(array, offset):
    """Copy an array to `offset` bytes past a 64-byte boundary."""
    buffer = np.empty(array.nbytes + 128, np.uint8)
    return copy_into(buffer, -buffer.ctypes.data % 64 + offset, array)


def assert_placement_changes_nothing(call, place, positions):
    expected = call.run()
    for position in positions:
        placed = call.but(out=bits(*expected.shape, dtype=expected.dtype))
        assert_same_bits(placed.map_arrays(lambda array, at=position: place(array, at)).run(), expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param(SHAPES[2:3], marks=pytest.mark.quick, id="ragged"),
        pytest.param(SHAPES[:2] + SHAPES[3:], id="others"),
    ],
)
def test_arrays_against_unreadable_pages(kernel, shapes):
    for shape in shapes:
        for call in in_both_layouts(KERNELS[kernel], shape):
            call.check()
            assert_placement_changes_nothing(call, guarded, [False, True])


@pytest.mark.parametrize("kernel", KERNELS)
def test_arrays_at_odd_offsets(kernel):
    for call in in_both_layouts(KERNELS[kernel], (1, 8, 2, 9)):
        assert_placement_changes_nothing(call, shifted, [1, 4, 8, 12])


@pytest.mark.parametrize("kernel", ["from-image-3", "from-image-4"])
def test_views_of_a_frame_against_unreadable_pages(layout, kernel):
    """`from_image` reads views where they lie, and their last pixel may be cut short."""
    for width in (1, 16, 37):
        call = KERNELS[kernel](layout, (1, 3, 3, width))
        for at_end in (False, True):
            frame = guarded(call["frame"], at_end)
            for view in [
                frame[..., ::-1],
                frame[..., -3:],
                frame[..., 2::-1],
                frame[:, ::-1],
                frame[:, :, ::-1],
            ]:
                call.but(frame=view).check()
