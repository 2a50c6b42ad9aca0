"""The cases, by name and by group."""

from collections.abc import Iterable
from typing import NamedTuple

from bench.workloads import networks
from bench.workloads.graphs import Graph
from bench.workloads.moves import MOVES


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
HEADLINE = {
    "resnet18": networks.resnet18,
    "mobilenet_v2": networks.mobilenet_v2,
    "yolo_stand_in": networks.yolo_stand_in,
}
FAMILIES = {"resnet50": networks.resnet50, "unet": networks.unet, "efficientnet_b0": networks.efficientnet_b0}
NETWORKS = HEADLINE | FAMILIES
TITLES = {
    "resnet18": "ResNet-18",
    "mobilenet_v2": "MobileNetV2",
    "yolo_stand_in": "YOLOv8n stand-in (pooled heads, no box decoding)",
    "resnet50": "ResNet-50",
    "unet": "U-Net",
    "efficientnet_b0": "EfficientNet-B0",
}
GROUPS = {
    "networks": [*HEADLINE],
    "families": [*FAMILIES],
    "winograd": [*WINOGRAD],
    "other": [*OTHER],
    "moves": [*MOVES],
}
UNLISTED = "unlisted"


def expand(names: Iterable[str]) -> list[str]:
    """The cases that these groups and cases name, each once. An unknown name raises ValueError."""
    cases = list(dict.fromkeys(case for name in names for case in GROUPS.get(name, [name])))
    for case in cases:
        if group_of(case) == UNLISTED:
            layer(case)
    return cases


def group_of(case: str) -> str:
    """The group in whose mean a case counts."""
    return next((group for group, members in GROUPS.items() if case in members), UNLISTED)


def is_network(case: str) -> bool:
    return case in NETWORKS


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
