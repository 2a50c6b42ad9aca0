"""Plans that the planner might not pick on this machine, and plans that it must never pick."""

import itertools

import numpy as np
import pytest
from calls import KERNELS, in_both_layouts
from support import assert_same_bits

import armkernels as ak
from armkernels import _planner
from armkernels._ops import filtering
from armkernels._ops.operation import program_for
from armkernels._planner.geometry import Images, Slide
from armkernels._program import Loop, Program, View, copy_steps, loop_fields

KIB = 1024


def random(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32)


@pytest.fixture
def force(monkeypatch):
    """Give a function that overrides fields of every later plan."""

    def override(**fields):
        def plan(*question):
            return _planner.plan_convolution(*question)._replace(**fields)

        monkeypatch.setattr(filtering, "plan_convolution", plan)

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
        force(
            block_tiles=size,
            block_channels=64 * threads,
            threads=threads,
            share_blocks=share,
            expand_weights=expand,
            pass_channels=8,
        )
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


def test_every_other_step_takes_its_items_last_first():
    """Each item copies a run over the one before, so the run that stays shows which came last."""
    runs, result = np.arange(8, dtype=np.float32).repeat(8192).reshape(8, -1), np.zeros((2, 8192), np.float32)
    steps = [
        copy_steps(View.like(runs, 1), View.like(result, 2).slice(0, i, 1).broadcast(runs.shape))[0]
        for i in (0, 1)
    ]
    plan = {"run_bytes": 4 * 8192, "loops": loop_fields([Loop(8, (4 * 8192, 0))], 2)}
    Program([step._replace(driver="copy", plan=plan, threads=1) for step in steps], 3, 1).run(
        None, runs, result
    )
    assert result[:, 0].tolist() == [7, 0]


def square_problem(channels, size):
    images = Images.dense(1, channels, size, size, True)
    return _planner.Problem(images, images, *[Slide(3, 1, 1, 1, 1)] * 2)


def pi4(threads):
    return _planner.Machine("float32", 4, 4, 4, 16, 5, 1, 1, threads, 1024 * KIB, True, 1.5, 0.5)


@pytest.mark.parametrize(
    ("channels", "size"), [(16, 160), (32, 128), (64, 56), (128, 28), (256, 14), (512, 7)]
)
def test_four_threads_blocks_fit_a_shared_cache_together(channels, size):
    blocks = _planner.plan_convolution(square_problem(channels, size), "auto", pi4(4))
    points = 4 * (blocks.tile + 2) ** 2
    inputs = (1 if blocks.share_blocks else 4) * blocks.block_tiles * points * channels
    expanded = blocks.expand_weights * blocks.pass_channels * 16 // (blocks.tile + 2)
    panels = 4 * (blocks.block_tiles * blocks.block_channels + expanded) * points
    assert blocks.threads == 4
    assert inputs + panels <= 1024 * KIB


def test_deep_layers_read_their_weights_plain():
    assert _planner.plan_convolution(square_problem(512, 7), "winograd4", pi4(1)).expand_weights
    assert not _planner.plan_convolution(square_problem(16, 160), "winograd4", pi4(1)).expand_weights


@pytest.mark.quick
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_extension_refuses_each_array_that_is_one_element_short(kernel, monkeypatch):
    runs = []

    def spy(*arguments):
        program = program_for(*arguments)
        pack = program.pack

        def pack_and_listen():
            pack()
            run = program.run
            program.run = lambda *arrays: runs.append((run, arrays)) or run(*arrays)

        program.pack = pack_and_listen
        return program

    monkeypatch.setattr("armkernels._ops.operation.program_for", spy)
    for call in in_both_layouts(KERNELS[kernel], (2, 7, 3, 11)):  # a shape that no other test has prepared
        expected = call.run()
        run, arrays = runs.pop()
        for i, array in enumerate(arrays):
            # A bias has lanes to spare, and a frame may have a channel that is not read.
            spare = 16 if call.name == "transform_output" and i == 2 else call.name == "from_image" and i == 1
            if array is not None:
                with pytest.raises(ValueError, match="too short"):
                    run(*arrays[:i], array.ravel()[: -1 - spare], *arrays[i + 1 :])
        assert_same_bits(call.run(), expected)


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
def test_the_extension_refuses_a_bad_plan(force, fields):
    force(**fields)
    with pytest.raises(ValueError, match="invalid plan"):
        ak.conv2d(random(1, 6, 6, 5), random(5, 5, 3, 3), padding=1, algorithm="direct", layout="NHWC")


@pytest.mark.parametrize(("big", "little"), [(4, 4), (4, 2), (2, 4), (1, 3)])
def test_little_cores_get_only_what_they_can_finish_in_time(big, little):
    machine = pi4(big + little)._replace(big_cpus=big)
    for items in range(1, 200):
        turns, alone = machine.turns(items), -(-items // big)
        can_finish = turns * big + turns // 4 * little  # where they are four times slower
        assert items <= can_finish and turns <= alone
    assert machine.turns(100 * (4 * big + little)) == 400


def test_few_channels_are_not_cut_unevenly_between_threads():
    int8 = pi4(4)._replace(element="int8", size=1, elements=16, panel=8, depth_unit=4, unit_cost=2)
    source, result = Images.dense(1, 576, 1, 196, True), Images.dense(1, 96, 1, 196, True)
    blocks = _planner.plan_convolution(_planner.Problem(source, result, Slide(1), Slide(1)), "auto", int8)
    assert blocks.block_channels == 96 and -(-196 // blocks.columns) % 4 == 0
