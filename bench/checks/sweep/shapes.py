"""Seeded random layers of the kinds that leave the planner a choice."""

import math
import random
from collections.abc import Iterator

from bench.workloads.cases import LAYERS, Layer

ALGORITHMS = {
    3: ["direct", "winograd2", "winograd4", "winograd6"],
    5: ["direct", "winograd2", "winograd4"],
}
MACS = range(10**6, 25 * 10**7)  # from where the call's own cost fades, to twice ResNet-18's layers


def shapes(seed: int) -> Iterator[tuple[str, Layer, str]]:
    """An endless series of distinct names, layers and layouts."""
    rng, seen = random.Random(seed), set(LAYERS.values())

    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def channels() -> int:
        """Half are multiples of 8, as in most networks."""
        return 8 * size(1, 64) if rng.random() < 0.5 else size(3, 512)

    while True:
        height, kernel = size(5, 200), rng.choice([3, 3, 3, 5])
        layer = Layer(channels(), channels(), height, size(height // 2 + 1, height * 2), kernel)
        if math.prod(layer) * kernel in MACS and layer not in seen:
            seen.add(layer)
            layout = rng.choice(["NCHW", "NHWC"])
            yield f"{'_'.join(map(str, layer[:5]))} {layout}", layer, layout
