"""The cases, by name and by group."""

from collections.abc import Iterable
from typing import NamedTuple

from bench.graphs import Graph
from bench.moves import MOVES


class Layer(NamedTuple):
    """A convolution with bias and ReLU, padded by half its kernel."""

    channels: int
    filters: int
    height: int
    width: int
    kernel: int
    stride: int = 1
    groups: int = 1

    def graph(self) -> Graph:
        graph = Graph([(self.channels, self.height, self.width)])
        graph.conv(0, self.filters, self.kernel, self.stride, self.groups, act="relu")
        return graph


def _resnet18() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.max_pool(g.conv(0, 64, 7, 2, act="relu"))
    for c, stride in [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]:
        skip = g.conv(x, c, 1, stride) if stride == 2 else x
        x = g.add(g.conv(g.conv(x, c, 3, stride, act="relu"), c, 3), skip, act="relu")
    g.conv(g.mean(x), 1000, 1)
    return g


def _mobilenet_v2() -> Graph:
    g = Graph([(3, 224, 224)])
    x = g.conv(0, 32, 3, 2, act="relu6")
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (c, repeats, stride) in enumerate(stages):
        for i in range(repeats):
            y = g.conv(x, 6 * g.shapes[x][0], 1, act="relu6") if stage else x
            wide = g.shapes[y][0]
            y = g.conv(g.conv(y, wide, 3, 1 if i else stride, wide, act="relu6"), c, 1)
            x = g.add(y, x) if i else y
    g.conv(g.mean(g.conv(x, 1280, 1, act="relu6")), 1000, 1)
    return g


# Layers of ResNet, U-Net, YOLO, GoogLeNet and MobileNet.
WINOGRAD = {
    "3x3-64-56": Layer(64, 64, 56, 56, 3),
    "3x3-128-28": Layer(128, 128, 28, 28, 3),
    "3x3-256-14": Layer(256, 256, 14, 14, 3),
    "3x3-512-7": Layer(512, 512, 7, 7, 3),
    "3x3-32-128": Layer(32, 32, 128, 128, 3),
    "3x3-16-160": Layer(16, 16, 160, 160, 3),
    "5x5-32to96-28": Layer(32, 96, 28, 28, 5),
}
OTHER = {
    "7x7s2-3to64-224": Layer(3, 64, 224, 224, 7, stride=2),
    "3x3s2-3to32-224": Layer(3, 32, 224, 224, 3, stride=2),
    "3x3s2-64to128-56": Layer(64, 128, 56, 56, 3, stride=2),
    "1x1-256to64-56": Layer(256, 64, 56, 56, 1),
    "1x1-96to576-14": Layer(96, 576, 14, 14, 1),
    "dw3x3-144-56": Layer(144, 144, 56, 56, 3, groups=144),
    "dw3x3s2-96-112": Layer(96, 96, 112, 112, 3, stride=2, groups=96),
}
LAYERS = WINOGRAD | OTHER
NETWORKS = {"resnet18": _resnet18, "mobilenet_v2": _mobilenet_v2}
GROUPS = {"winograd": [*WINOGRAD], "other": [*OTHER], "networks": [*NETWORKS], "moves": [*MOVES]}
UNLISTED = "unlisted"


def expand(names: Iterable[str]) -> list[str]:
    """The cases that these groups and cases name, each once. An unknown name raises ValueError."""
    cases = list(dict.fromkeys(case for name in names for case in GROUPS.get(name, [name])))
    for case in cases:
        if group_of(case) == UNLISTED:
            layer(case)
    return cases


def group_of(case: str) -> str:
    """The group in whose mean a case counts. Each network stands alone."""
    if case in NETWORKS:
        return case
    return next((group for group, members in GROUPS.items() if case in members), UNLISTED)


def graph(case: str) -> Graph:
    return NETWORKS[case]() if case in NETWORKS else layer(case).graph()


def layer(case: str) -> Layer:
    """A listed layer, or any other spelled as its numbers."""
    if case in LAYERS:
        return LAYERS[case]
    words = case.split("_")
    if not 5 <= len(words) <= 7 or not all(word.isdecimal() and int(word) for word in words):
        known = ", ".join([*GROUPS, *LAYERS, *NETWORKS, *MOVES])
        raise ValueError(
            f"unknown case {case!r}: expected C_K_H_W_kernel[_stride[_groups]], or one of {known}"
        )
    spelled = Layer(*map(int, words))
    if spelled.kernel % 2 == 0 or spelled.channels % spelled.groups or spelled.filters % spelled.groups:
        raise ValueError(f"{case}: the kernel must be odd, and the groups must divide C and K")
    return spelled
