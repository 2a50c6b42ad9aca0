"""Layers and networks as small graphs, from which every contestant builds its own model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int]  # C, H, W


@dataclass(frozen=True)
class _Op:
    inputs: tuple[int, ...]  # 0 is the graph's input, i + 1 the output of node i
    activation: str | None  # "relu", "relu6", "sigmoid" or "silu"


@dataclass(frozen=True)
class Conv(_Op):
    weight: Array
    bias: Array
    stride: int
    groups: int

    @property
    def kernel(self) -> int:
        return int(self.weight.shape[2])

    @property
    def pad(self) -> int:
        return self.kernel // 2


class Add(_Op):
    """The sum of two values."""


class Gate(_Op):
    """The first value times the second, which has one number for each channel."""


@dataclass(frozen=True)
class MaxPool(_Op):
    kernel: int
    stride: int
    pad: int


class Mean(_Op):
    """Global average pooling."""


class Concat(_Op):
    """Along the channels."""


@dataclass(frozen=True)
class Slice(_Op):
    """Of the channels."""

    start: int
    stop: int


class Upsample(_Op):
    """Nearest, by two."""


Node = Conv | Add | Gate | MaxPool | Mean | Concat | Slice | Upsample


@dataclass
class Graph:
    """Each building method takes values by their index, and returns its result's."""

    shapes: list[Shape]  # of each value
    nodes: list[Node] = field(default_factory=list)
    macs: int = 0  # of direct convolution

    def conv(
        self, x: int, filters: int, kernel: int, stride: int = 1, groups: int = 1, *, act: str | None = None
    ) -> int:
        c, h, w = self.shapes[x]
        rng, fan_in = np.random.default_rng(len(self.nodes)), c // groups * kernel**2
        spread = np.float32((12 / fan_in) ** 0.5)  # keeps the variance, so deep outputs stay checkable
        weight = (rng.random((filters, c // groups, kernel, kernel), np.float32) - np.float32(0.5)) * spread
        bias = rng.random(filters, np.float32) * np.float32(0.1)
        h, w = (h - 1) // stride + 1, (w - 1) // stride + 1
        self.macs += filters * h * w * fan_in
        return self._push(Conv((x,), act, weight, bias, stride, groups), (filters, h, w))

    def add(self, x: int, y: int, *, act: str | None = None) -> int:
        """`x` is a convolution that nothing else reads. It and the sum can't both have an activation."""
        return self._push(Add((x, y), act), self.shapes[x])

    def gate(self, x: int, gains: int) -> int:
        return self._push(Gate((x, gains), None), self.shapes[x])

    def max_pool(self, x: int, kernel: int, stride: int) -> int:
        """An odd window is padded by half. An even one must tile the image."""
        c, h, w = self.shapes[x]
        node = MaxPool((x,), None, kernel, stride, kernel // 2 if kernel % 2 else 0)
        return self._push(node, (c, (h - 1) // stride + 1, (w - 1) // stride + 1))

    def mean(self, x: int) -> int:
        return self._push(Mean((x,), None), (self.channels(x), 1, 1))

    def concat(self, *parts: int) -> int:
        return self._push(Concat(parts, None), (sum(map(self.channels, parts)), *self.shapes[parts[0]][1:]))

    def slice(self, x: int, start: int, count: int) -> int:
        return self._push(Slice((x,), None, start, start + count), (count, *self.shapes[x][1:]))

    def upsample(self, x: int) -> int:
        c, h, w = self.shapes[x]
        return self._push(Upsample((x,), None), (c, 2 * h, 2 * w))

    def channels(self, x: int) -> int:
        return self.shapes[x][0]

    def readers(self, x: int) -> list[Node]:
        return [node for node in self.nodes for value in node.inputs if value == x]

    def sample(self, layout: str = "NCHW") -> Array:
        x = np.random.default_rng(99).random((1, *self.shapes[0]), np.float32)
        return np.ascontiguousarray(from_nchw(x, layout))

    @property
    def least_bytes(self) -> int:
        """One pass over the input, the plain weights and the output."""
        weights = sum(node.weight.nbytes + node.bias.nbytes for node in self.nodes if isinstance(node, Conv))
        return weights + sum(4 * c * h * w for c, h, w in (self.shapes[0], self.shapes[-1]))

    def _push(self, node: Node, shape: Shape) -> int:
        self.nodes.append(node)
        self.shapes.append(shape)
        return len(self.nodes)


def from_nchw(x: Array, layout: str) -> Array:
    return x if layout == "NCHW" else x.transpose(0, 2, 3, 1)
