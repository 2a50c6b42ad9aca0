"""Turns "dequantise, operate, quantise" into operations on int8.

What no rule takes stays in floating point.
"""

import numpy as np

from ..._checks.arrays import FLOAT32, Array
from ..._checks.records import replace
from ..._ops.arithmetic import Arithmetic
from ..._ops.convolution import Convolution
from ..._ops.fallback import Numpy
from ..._ops.filtering import needs_nine_bits
from ..._ops.moves import Concatenate, Rearrangement, Reshape
from ..._ops.operation import Operation, apply
from ..._ops.pad import Pad
from ..._ops.pooling import Pool
from ..._ops.products import Dense
from ..._ops.quantised import BYTES, FLIP, Dequantise, Grid, IntegerArithmetic, Lookup, Quantise
from ..._ops.reductions import Mean
from ..._ops.resize import Resize
from ..._planner.blocked import takes_one_pass
from ..._planner.geometry import Images, Slide
from ..._weights.epilogue import Clamp, Epilogue
from ..._weights.filters import Filters, filter_sums
from ..._weights.quantised import INT8
from ..._weights.weight import Weight
from ..graph import Graph, Node

_IDENTITY = BYTES.tobytes()


def _integers(node: Node, operation: Operation, *inputs: Node) -> Node:
    return Node(operation, inputs, node.shape, INT8, node.name)


def _grid(node: Node) -> Grid | None:
    """That of a value which was dequantised."""
    return node.operation.grid if isinstance(node.operation, Dequantise) else None


def _only_picks(operation: Operation | None, grid: Grid | None) -> Operation | None:
    """The same operation on the integers, if it only moves values or picks among them."""
    if isinstance(operation, Rearrangement) or (
        grid and isinstance(operation, Resize) and not operation.bilinear
    ):
        return operation
    if grid and isinstance(operation, Pool) and operation.kind == "max":
        return operation if all(takes_one_pass(Slide(size)) for size in operation.kernel) else None
    if grid and isinstance(operation, Pad) and (operation.border != "constant" or not any(operation.fill)):
        return replace(operation, fill=np.int8(grid.zero).tobytes())
    return None


def _integer_filters(
    filters: Filters, source: Grid, result: Grid, clamp: Clamp
) -> tuple[Filters, Epilogue] | None:
    if not filters.is_quantised:
        return None
    integers, scales = filters.as_integers()
    if integers.weight.shape[1] == 1 and integers.measured(np.max) == 255:  # more than a stencil's two bytes
        return None
    return _with_bias(integers, source.scale * scales, source, result, clamp)


def _magnitudes(weight: Array) -> Array:
    sums: Array = np.abs(weight, dtype=np.int16).sum((1, 2, 3), np.int64)
    return sums


def _with_bias(
    filters: Filters, unit: Array, source: Grid, result: Grid, clamp: Clamp
) -> tuple[Filters, Epilogue] | None:
    """`unit` is what one step of each filter's sum stands for. None if a sum could leave int32."""
    weight, multipliers = filters.weight, unit / result.scale
    steps = np.divide(filters.bias, unit, out=np.zeros(len(unit)), where=filters.bias != 0)
    # Quantisers give a dead filter the largest bias that int32 holds. It must leave room for the sum.
    room = np.full(len(unit), 2.0**31 - 1 - 256 * 255 * (weight.size // filters.count))
    near = np.abs(steps) > room
    if near.any():
        room[near] = 2.0**31 - 1 - 256 * filters.measured(_magnitudes)[near]
    whole = np.minimum(np.maximum(np.rint(steps), -room), room)
    if not (room.min() >= 0 and np.abs((whole - steps) * multipliers).max() < 0.25):
        return None
    bias = whole - source.zero * filter_sums(weight)
    epilogue = Epilogue(result.clamp(clamp), scales=multipliers.astype(FLOAT32), zero=result.zero)
    return filters._replace(bias=bias.astype(np.int32), zero=source.zero), epilogue


def _fits_winograd(filters: Filters) -> bool:
    """Whether they are bytes, and no input can take a sum beyond the 26 bits of kernels/int8/points.h."""
    most = 2**25 // 128 - 1
    return not needs_nine_bits(filters) and bool(
        128 * (filters.weight.size // filters.count) <= most or filters.measured(_magnitudes).max() <= most
    )


def _filtering(node: Node, result: Grid) -> Node | None:
    operation, source = node.operation, _grid(node.inputs[0])
    assert isinstance(operation, Convolution | Dense)
    epilogue, (_, inputs, *kernel) = operation.epilogue, operation.filters.weight.shape
    if not source or len(node.inputs) > 1 or epilogue.curve != "none" or epilogue.has_late_terms:
        return None
    dilations = operation.dilation if isinstance(operation, Convolution) else (1, 1)
    if inputs == 1 and not all(
        takes_one_pass(Slide(k, 1, d)) for k, d in zip(kernel, dilations, strict=True)
    ):
        return None
    if not (found := _integer_filters(operation.filters, source, result, epilogue.clamp)):
        return None
    operation = replace(operation, filters=found[0], epilogue=found[1])
    if isinstance(operation, Convolution) and kernel == [3, 3] and not _fits_winograd(found[0]):
        operation = replace(operation, algorithm="direct")
    return _integers(node, operation, *node.inputs[0].inputs)


def _average(node: Node, result: Grid) -> Node | None:
    """An average whose windows are all alike is a depthwise convolution by ones."""
    operation, (x,) = node.operation, node.inputs
    if isinstance(operation, Mean) and operation.axes in ((1, 2), (2, 3)) and len(x.shape) == 4:
        channels_last = operation.axes == (1, 2)
        size = Images.of(x.shape, channels_last).size
        operation = Pool(channels_last, "average", size, (1, 1), ((0, 0), (0, 0)), False, True)
    source = _grid(x)
    if not source or not isinstance(operation, Pool) or operation.kind != "average" or operation.ceil_mode:
        return None
    images = Images.of(x.shape, operation.channels_last)
    if not all(
        takes_one_pass(s) and (operation.counts_padding or not any(s[3:]))
        for s in operation.slides(images.size)
    ):
        return None
    ones = Weight.of(np.ones((images.channels, 1, *operation.kernel), INT8))
    unit = np.full(images.channels, source.scale / (ones.size // images.channels))
    found = _with_bias(
        Filters(ones, np.zeros(images.channels, FLOAT32), images.channels),
        unit,
        source,
        result,
        Epilogue().clamp,
    )
    return found and _integers(
        node,
        Convolution(operation.channels_last, *found, operation.stride, (1, 1), operation.padding),
        *x.inputs,
    )


def _looked_up(like: Node, x: Node, table: bytes) -> Node:
    return x if table == _IDENTITY and x.dtype == INT8 else _integers(like, Lookup(table), x)


def _regridded(node: Node, result: Grid) -> Node:
    source = _grid(node)
    if not source:
        return _integers(node, Quantise(result), node)
    return _looked_up(node, node.inputs[0], result.quantise(source.dequantise(BYTES.view(INT8))).tobytes())


def _flips(node: Node) -> bool:
    return isinstance(node.operation, Lookup) and node.operation.table == FLIP


def unflipped(node: Node) -> Node | None:
    """The bytes that went from int8 to uint8 and back, or the other way."""
    if not (_flips(node) and _flips(node.inputs[0])):
        return None
    (original,) = node.inputs[0].inputs
    return original if original.dtype == node.dtype else None


class _Rules:
    def __init__(self) -> None:
        # Values that are pointwise functions of one tensor of bytes: that tensor, and the 256 results.
        self.tables: dict[Node, tuple[Node, Array]] = {}

    def _tabulate(self, node: Node) -> None:
        operation, x = node.operation, node.inputs[0] if node.inputs else node
        if isinstance(operation, Dequantise | Lookup):
            root, values = self.tables.get(x, (x, BYTES.view(x.dtype)))
            if isinstance(operation, Dequantise):
                self.tables[node] = root, operation.grid.dequantise(values)
            else:
                self.tables[node] = root, np.frombuffer(operation.table, node.dtype)[values.view(np.uint8)]
            return
        known = [self.tables.get(x) for x in node.inputs if x.values is None or x.values.size != 1]
        roots = {table and table[0] for table in known}
        if len(roots) != 1 or not (only := roots.pop()) or only.shape != node.shape:
            return
        terms = [self.tables[x][1] if x.values is None else x.values.reshape(()) for x in node.inputs]
        if isinstance(operation, Arithmetic):
            self.tables[node] = only, apply(operation, {str(i): term for i, term in enumerate(terms)})
        elif isinstance(operation, Numpy) and (operation.is_pointwise or operation.origin is np.where):
            self.tables[node] = only, np.asarray(operation.function(*terms))

    def _quantised(self, node: Node, x: Node, result: Grid) -> Node | None:
        operation = x.operation
        if _grid(x) == result:
            return x.inputs[0]
        if x in self.tables:
            root, values = self.tables[x]
            return _looked_up(node, root, result.quantise(values).tobytes())
        if isinstance(operation, Concatenate) and any(map(_grid, x.inputs)):
            return _integers(x, operation, *(_regridded(part, result) for part in x.inputs))
        # A 1-D layer is a 2-D one and then a reshape.
        if isinstance(operation, Reshape) and isinstance(x.inputs[0].operation, Convolution | Pool):
            rows = self._quantised(x.inputs[0], x.inputs[0], result)
            return rows and _integers(x, operation, rows)
        if isinstance(operation, Convolution | Dense):
            return _filtering(x, result)
        if isinstance(operation, Pool | Mean):
            return _average(x, result)
        if isinstance(operation, Arithmetic) and operation.formula in ("add", "subtract", "multiply"):
            a, b = map(_grid, x.inputs)
            if a and b and operation.curve == "none":
                arithmetic = IntegerArithmetic.of(operation.formula, a, b, result, operation.clamp)
                return _integers(x, arithmetic, *(term.inputs[0] for term in x.inputs))
        return None

    def _rewrite(self, node: Node) -> Node | None:
        operation, x = node.operation, node.inputs[0] if node.inputs else node
        if isinstance(operation, Quantise):
            return self._quantised(node, x, operation.grid)
        if original := unflipped(node):
            return original
        if (_flips(x) or _grid(x)) and x.operation and (picks := _only_picks(operation, _grid(x))):
            return node.but(x.operation, Node(picks, x.inputs, node.shape, x.inputs[0].dtype, node.name))
        return None

    def __call__(self, node: Node) -> Node:
        better = self._rewrite(node) or node
        if better.serial >= node.serial:
            self._tabulate(better)
        return better


def _fuse_table(node: Node) -> Node | None:
    """A table joins the store of the step before it."""
    if not isinstance(node.operation, Lookup) or (x := node.inputs[0]).users > 1:
        return None
    table, before = node.operation.table, x.operation
    if isinstance(before, Lookup):
        return node.but(replace(node.operation, table=before.table.translate(table)), *x.inputs)
    if not isinstance(before, Convolution | Dense | IntegerArithmetic) or node.dtype != INT8:
        return None
    return x.but(replace(before, epilogue=before.epilogue.looking_up(table)), *x.inputs)


def use_integers(graph: Graph) -> Graph:
    if not graph.has(Quantise):
        return graph
    return graph.rewritten(_Rules()).rewritten(_fuse_table)
