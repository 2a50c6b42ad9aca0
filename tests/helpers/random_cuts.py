"""Overrules the planner's choice of chains."""

import numpy as np

from armkernels._graph.passes import chaining
from armkernels._planner import chains
from armkernels._sizes import present


def cut_at_random(monkeypatch, seed):
    """Chain all that can be, in boxes and bands of any size."""
    rng = np.random.default_rng(seed)

    def split(links, machine):
        links = present(links[:8])
        out = links[-1].problem.output
        channels = [cut[2] for cut in chains._Model(links, machine).cuts()]
        rows, columns, band = (int(rng.integers(1, size + 1)) for size in (out.height, out.width, out.height))
        blocks = chains.ChainBlocks(rows, columns, min(band, rows), channels[-1] if rng.integers(2) else 0)
        return [(0, len(links), chains.ChainBlocking(1, machine.threads, blocks, out.size))]

    monkeypatch.setattr(chaining, "split_into_chains", split)
