"""Plans that the planner might not pick on this machine, and plans that it must never pick."""

import itertools

import numpy as np
import pytest

import armkernels as ak
from armkernels import _core, _filters, _planner
from armkernels._activations import IDENTITY
from armkernels._geometry import Images, Slide

KIB = 1024


def random(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


@pytest.fixture
def force(monkeypatch):
    """Give a function that overrides fields of every later plan."""

    def override(**fields):
        def plan(*question):
            return _planner.plan_convolution(*question)._replace(**fields)

        monkeypatch.setattr(_filters, "plan_convolution", plan)

    return override


@pytest.mark.quick
@pytest.mark.parametrize(("tile", "kernel"), [(2, 3), (4, 3), (6, 3), (2, 5), (4, 5)])
def test_every_winograd_blocking_gives_the_same_bits(force, layout, tile, kernel):
    x, weight = random(2, 21, 13, 10), random(70, 21, kernel, kernel)
    x = x if layout == "NCHW" else x.transpose(0, 2, 3, 1)

    def run():
        return ak.conv2d(x, weight, padding=kernel // 2, algorithm=f"winograd{tile}", layout=layout)

    expected = run()
    for (size, threads), share, expand in itertools.product(
        [(1, 3), (7, 1), (99, 2)], [False, True], [False, True]
    ):
        force(block_tiles=size, threads=threads, share_blocks=share, expand_weights=expand, pass_channels=8)
        np.testing.assert_array_equal(run(), expected)


@pytest.mark.quick
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("width", [9, 101])
def test_depthwise_agrees_with_pixels_or_channels_in_the_lanes(force, stride, width):
    x, weight = random(1, 19, 11, width), random(19, 1, 3, 3)
    results = []
    for planar in False, True:
        force(planar=planar, block_channels=16)
        results.append(ak.conv2d(x, weight, stride=stride, padding=1, groups=19))
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("groups", [1, 32])
def test_a_layer_run_backwards_after_another_gives_the_same_bits(groups):
    first = ak.Conv2d(random(32, 8, 1, 1), layout="NHWC")
    second = ak.Conv2d(random(32, 32 // groups, 3, 3), padding=1, groups=groups, layout="NHWC")
    between = first(random(1, 60, 50, 8))
    backwards = second(between)
    np.testing.assert_array_equal(backwards, second(between.copy()))


def square_problem(channels, size):
    images = Images.dense(1, channels, size, size, True)
    return _planner.Problem(images, images, *[Slide(3, 1, 1, 1, 1)] * 2)


def pi4(threads):
    return _planner.Machine(4, 16, 5, threads, 1024 * KIB, True, 1.5, 0.5)


@pytest.mark.parametrize(
    ("channels", "size"), [(16, 160), (32, 128), (64, 56), (128, 28), (256, 14), (512, 7)]
)
def test_four_threads_blocks_fit_a_shared_cache_together(channels, size):
    blocks = _planner.plan_convolution(square_problem(channels, size), "auto", pi4(4))
    points = 4 * (blocks.tile + 2) ** 2
    inputs = (1 if blocks.share_blocks else 4) * blocks.block_tiles * points * channels
    panels = 4 * (blocks.block_tiles + blocks.expand_weights * blocks.pass_channels) * points * 16
    assert blocks.threads == 4
    assert inputs + panels <= 1024 * KIB


def test_deep_layers_read_their_weights_plain():
    assert _planner.plan_convolution(square_problem(512, 7), "winograd4", pi4(1)).expand_weights
    assert not _planner.plan_convolution(square_problem(16, 160), "winograd4", pi4(1)).expand_weights


def zeros(count):
    return np.zeros(count, np.float32)


def core_calls():
    """Each entry point, as a function of its buffers, with the floats that each buffer needs."""
    problem = square_problem(5, 6)
    for algorithm in "direct", "winograd4":
        plan = _planner.plan_convolution(problem, algorithm, _planner.this_machine(1)).compile(problem)
        yield (
            algorithm,
            (
                lambda x, w, b, r, out, plan=plan: plan.run(x, w, b, IDENTITY, r, out),
                [180, plan.weight_floats, 5 + _core.LANES, 180, 180],
            ),
        )
    product = _planner.plan_matmul(
        3, 4, Images.dense(1, 4, 1, 5, False), [(2, 12, 20)], _planner.this_machine(1)
    )
    yield "matmul", (lambda a, b, out: product.run(b, a, None, IDENTITY, None, out), [24, 40, 30])
    matrix = {
        "rows": 3,
        "columns": 5,
        "element_size": 4,
        "input_stride": 20,
        "output_stride": 12,
        "threads": 1,
    }
    yield "transpose", (_core.TransposePlan(matrix, [(2, 60, 60)]).run, [30, 30])
    pad = {"planes": 2, "height": 3, "width": 4, "pixel_bytes": 4, "padding": 0, "threads": 1}
    pad |= {"top": 1, "bottom": 0, "left": 0, "right": 2}
    yield "pad", (lambda x, out: _core.PadPlan(pad).run(x, bytes(4), out), [24, 48])
    runs = {"samples": 2, "sample_size": 12, "period": 3, "plane": 4, "threads": 1}
    yield (
        "scale_add",
        (lambda x, s, b, r, out: _core.ScaleAddPlan(runs).run(x, s, b, IDENTITY, r, out), [24, 6, 6, 24, 24]),
    )
    sizes = {"planes": 2, "channels": 3, "height": 2, "width": 2, "new_height": 3, "new_width": 4}
    sizes |= {"bilinear": True, "align_corners": False, "threads": 1}
    yield "resample", (lambda x, out: _core.resample(sizes, False, x, out), [24, 72])
    frame, tensor = np.zeros((1, 2, 4, 3), np.uint8), Images.dense(1, 3, 2, 4, False)._asdict()
    yield "frame", (lambda out: _core.from_frame(frame, [1] * 3, [0] * 3, tensor, 1, out), [24])
    stage = {
        "kind": _core.STAGES["input"],
        "tile": 2,
        "kernel": 3,
        "top": 0,
        "left": 0,
        "tiles_across": 1,
        "threads": 1,
    }
    stage |= {
        "images": Images.dense(1, 3, 4, 4, True)._asdict(),
        "points": Images.dense(1, 3, 16, 1, True)._asdict(),
    }
    yield "stage", (lambda x, scales, out: _core.stage(stage, x, scales, None, IDENTITY, out), [48, 16, 48])


@pytest.mark.quick
@pytest.mark.parametrize(("call", "counts"), [pytest.param(*case, id=name) for name, case in core_calls()])
def test_the_extension_refuses_each_buffer_that_is_one_float_short(call, counts):
    call(*map(zeros, counts))
    for short in range(len(counts)):
        with pytest.raises(ValueError, match="too short"):
            call(*(zeros(count - (i == short)) for i, count in enumerate(counts)))


@pytest.mark.parametrize(
    "fields",
    [
        {"threads": 0},
        {"rows": 0},
        {"columns": 7},
        {"taps": (4, 3)},
        {"pass_channels": 0},
        {"block_channels": 3},
        {"method": "winograd", "tile": 3, "block_tiles": 1},
        {"method": "winograd", "tile": 4},
        {"method": "max"},
    ],
    ids=str,
)
def test_the_extension_refuses_a_bad_plan(fields):
    problem = square_problem(5, 6)
    blocks = _planner.plan_convolution(problem, "direct", _planner.this_machine(1))
    with pytest.raises(ValueError, match="invalid plan"):
        blocks._replace(**fields).compile(problem)
