import numpy as np
import pytest
from calls import Call
from support import WIDTHS, bits

import armkernels as ak

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def check(frame, layout, **options):
    return Call("from_image", frame=frame, layout=layout, **options).check()


def test_mean_and_std_follow_the_output_order():
    bgra = np.uint8([[[30, 20, 10, 99]]])
    y = ak.from_image(bgra, scale=1, mean=(2, 4, 6), std=(1, 2, 4), swap_rb=True)
    assert y.tolist() == [[[[8]], [[8]], [[6]]]]


@pytest.mark.parametrize("swap_rb", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_widths(layout, channels, swap_rb):
    options = {"mean": 0.4, "std": 0.3} if channels == 1 else IMAGENET
    for width in [*WIDTHS, 1283]:
        check(bits(1 + width % 2, width, channels), layout, swap_rb=swap_rb, **options)


def test_every_grey_level(layout):
    frame = np.arange(256, dtype=np.uint8).reshape(8, 32)
    check(frame, layout)
    check(frame, layout, scale=1, mean=127.5, std=127.5)
    assert check(frame, layout, scale=1).ravel().tolist() == list(range(256))


@pytest.mark.parametrize("channels", [3, 4])
def test_frames_as_cameras_hand_them_over(layout, channels):
    frames = bits(3, 9, 41, channels)
    padded_rows = bits(9, 41 * channels + 5)[:, : 41 * channels].reshape(9, 41, channels)
    views = [
        frames,
        frames[::2, 1:, :-3],
        padded_rows,
        frames[0, ..., ::-1],
        frames[0, ..., :3],
        frames[0, ..., 2::-1],
    ]
    views += [frames[0, ::-1], frames[0, :, ::-1], frames[0, ::2, ::2], frames[0].swapaxes(0, 1)]
    for view in views:
        check(view, layout, **IMAGENET)
        check(view, layout, swap_rb=True, **IMAGENET)
    for grey in [frames[0, ..., 1], frames[..., 1:2], frames[0, 2:7, 3:, 0]]:
        check(grey, layout)
