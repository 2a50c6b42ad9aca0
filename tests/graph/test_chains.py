"""Layers that run depth first give what they give one after another, however they are cut."""

import numpy as np
import pytest
from random_cuts import cut_at_random
from random_graphs import RandomGraph
from support import EMULATED, add_note, image, noise

import armkernels as ak
from armkernels._planner import Machine, chains
from armkernels._planner.geometry import Images, Slide
from armkernels._planner.problem import Problem

COUNT = 12 if EMULATED else 100


@pytest.mark.parametrize("batch", [pytest.param(0, marks=pytest.mark.quick), 1, 2])
def test_random_chains_in_random_pieces(batch, monkeypatch, set_threads):
    set_threads(1 + batch)
    chained = 0
    for seed in range(batch * COUNT, (batch + 1) * COUNT):
        graph = RandomGraph(seed, size=17, steps=12, chains=True)
        cut_at_random(monkeypatch, seed)
        network = ak.compile(graph)
        plan = network.plan(graph.x)
        chained += any("+" in step.algorithm for step in plan.steps)
        try:
            graph.check(network)
        except Exception as error:
            add_note(error, f"with seed {seed}:\n{plan}")
            raise
    assert chained >= COUNT // 4


@pytest.mark.parametrize("stride", [1, 2])
def test_a_large_inverted_residual_block_is_one_step(stride, layout, set_threads):
    set_threads(2)
    options = {"activation": "relu6", "layout": layout}
    layers = [
        ak.Conv2d(noise(96, 16, 1, 1) / 4, **options),
        ak.Conv2d(noise(96, 1, 3, 3) / 3, stride=stride, padding=1, groups=96, **options),
        ak.Conv2d(noise(16, 96, 1, 1) / 9, layout=layout),
    ]

    def block(x):
        y = layers[2](layers[1](layers[0](x)))
        return y + x if stride == 1 else y

    x, network = image(layout, 1, 16, *((61, 47) if EMULATED else (301, 263))), ak.compile(block)
    assert [step.algorithm for step in network.plan(x).steps] == ["direct+depthwise+direct"]
    np.testing.assert_allclose(network(x), block(x), atol=2e-5)


def test_four_threads_bands_fit_a_shared_cache_together():
    def link(inputs, outputs, kernel, method):
        images = (Images.dense(1, channels, 56, 56, True) for channels in (inputs, outputs))
        slide = Slide(kernel, 1, 1, kernel // 2, kernel // 2)
        return chains.Link(Problem(*images, slide, slide, 1 if method == "direct" else inputs), method)

    links = link(24, 144, 1, "direct"), link(144, 144, 3, "depthwise"), link(144, 24, 1, "direct")
    blocks = chains.plan_chain(
        links, Machine("float32", 4, 4, 4, 16, 5, 1, 1, 4, 1 << 20, True, 1.5, 0.5)
    ).blocks
    buffers = (blocks.band_rows + 2) * (blocks.columns + 2) + blocks.band_rows * blocks.columns
    assert 4 * buffers * 144 * 4 < 1 << 20
