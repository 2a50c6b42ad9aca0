"""Runs a model as segments, each compiled. One ends where a shape or a branch needs a value.

They are found as the model runs. A trace takes every node that it can, and the branch that an `If` chooses;
what is left over makes the next segment. Between two segments run the nodes that can't be traced: those
whose results are sized by their data, loops, and work on sequences that are no longer traced.
"""

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._checks.quiet import quiet
from .._graph import is_traced, lifted
from .._graph.calls import dense
from .._graph.compiled import Axes, Call, Compiled, Traced
from .._graph.graph import Node
from .._graph.runners import Runner
from .._graph.traced import graph_of, tracing
from .._sizes import SizeArray
from .interpreter import Bound, evaluate, store
from .model import Array, Model, ModelNode, Subgraph, reads
from .operators import Tensor
from .operators.weights import as_array
from .shape_arithmetic import SMALL
from .shortcut import Shortcut

Values: TypeAlias = dict[str, Tensor]
Nodes: TypeAlias = tuple[Bound, ...]


def _named_subgraphs(node: ModelNode) -> dict[str, Subgraph]:
    return {name: value for name, value in node.attributes.items() if type(value) is Subgraph}


class Routine:
    """The model's graph, or a loop's body."""

    def __init__(
        self,
        model: Model,
        nodes: Iterable[Bound],
        outputs: Sequence[str],
        precision: str,
        declared: Mapping[str, Sequence[bool]],
    ) -> None:
        """`declared` says which axes of the model's inputs are free. Any other array's may all be."""
        self.model, self.outputs, self.precision, self.declared = model, outputs, precision, declared
        self._nodes = tuple(nodes)
        self._first: _Stage | None = None
        self._stages: dict[tuple[int, ...], _Stage] = {}  # by the nodes that are left
        self._branches: dict[tuple[int, str], Nodes] = {}
        self._bodies: dict[int, Routine] = {}

    def run(self, runner: Runner, values: Values, *, is_whole: bool = True) -> list[Tensor]:
        """`values` has the inputs, and is filled. Nothing depends on the last segment of the whole model."""
        stage: _Stage | None = self._first or self._start(values)
        while stage:
            stage = stage.run(runner, values, is_whole)
        return [values[name] if name in values else self.model.constants[name] for name in self.outputs]

    def shortcut(self, names: list[str], inputs: Sequence[Array], values: Values) -> Shortcut | None:
        """After a run, if that was one program. `names` are the inputs' and then the variables'."""
        first = self._first
        if not isinstance(first, _Segment) or not set(first.known).issubset(names[: len(inputs)]):
            return None
        if not first.shortcut or first.shortcut.prepared.template.outcome.rest:
            return None
        prepared = first.prepared(first.call(values))  # another thread may have made that shortcut
        handover = prepared.template.outcome
        if handover.rest or handover.tensors != self.outputs or not prepared.program.is_packed:
            return None
        return Shortcut(prepared, inputs, [*map(names.index, first.inputs)], [*map(names.index, first.known)])

    def run_traced(self, values: Values) -> list[Tensor]:
        """As part of another function's trace."""
        if _trace_nodes(self, self._nodes, values, set())[0]:
            raise TypeError("this model's shapes depend on values, so a compiled function can't call it")
        return [values[name].copied() for name in self.outputs]

    def prepare(self, stand_ins: Values) -> None:
        """The first segment, if the inputs' shapes are all that it needs."""
        first = self._start(stand_ins)
        if isinstance(first, _Segment) and not first.known:
            first.prepared(first.call(stand_ins))

    def _start(self, values: Values) -> "_Stage":
        self._first = self._first or self.stage(self._nodes, values)
        return self._first

    def stage(self, nodes: Nodes, values: Values) -> "_Stage":
        key = tuple(map(id, nodes))
        if key not in self._stages:
            sequences = _sequences_in(values)
            ready = (
                b
                for b in nodes
                if _is_plain(b, sequences) and all(self.has(name, values) for name in reads(b.node))
            )
            bound = next(ready, None)
            self._stages[key] = _Plain(self, bound, nodes) if bound else _Segment(self, nodes, values)
        return self._stages[key]

    def has(self, name: str, values: Values) -> bool:
        return name in values or name in self.model.constants

    def _bound(self, nodes: Iterable[ModelNode]) -> Nodes:
        return tuple(Bound.of(node, self.model.opset) for node in nodes)

    def branch(self, node: ModelNode, name: str) -> Nodes:
        """The nodes that stand for an `If` that takes this branch."""
        if (id(node), name) not in self._branches:
            branch = node.attributes[name]
            pairs = zip(branch.outputs, node.outputs, strict=False)
            copies = [
                ModelNode(node.name, "Identity", (inner,), (outer,), {}) for inner, outer in pairs if outer
            ]
            self._branches.setdefault((id(node), name), self._bound((*branch.nodes, *copies)))
        return self._branches[id(node), name]

    def with_branches(self, nodes: Iterable[Bound]) -> Iterator[Bound]:
        for bound in nodes:
            yield bound
            for name in _named_subgraphs(bound.node) if bound.node.operator == "If" else ():
                yield from self.with_branches(self.branch(bound.node, name))

    def run_body(
        self, body: Subgraph, runner: Runner, captured: Values, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        if id(body) not in self._bodies:
            self._bodies[id(body)] = Routine(
                self.model, self._bound(body.nodes), body.outputs, self.precision, {}
            )
        values = captured | dict(zip(body.inputs, inputs, strict=True))
        return tuple(self._bodies[id(body)].run(runner, values, is_whole=False))


def _sequences_in(values: Values) -> set[str]:
    return {name for name, x in values.items() if type(x) is list}


def _is_plain(bound: Bound, sequences: set[str]) -> bool:
    """`sequences` are those from before the segment."""
    return bound.operator.eager or not sequences.isdisjoint(bound.node.inputs)


class _Plain:
    """One node that runs on real arrays."""

    def __init__(self, routine: Routine, bound: Bound, nodes: Nodes) -> None:
        self._routine, self._bound = routine, bound
        self._rest, self._reads = tuple(other for other in nodes if other is not bound), reads(bound.node)
        constants = routine.model.constants
        self._constants = {name: constants[name] for name in self._reads if name in constants}
        self._bodies = _named_subgraphs(bound.node).items()
        self._next: _Stage | None = None

    @quiet
    def run(self, runner: Runner, values: Values, is_whole: bool) -> "_Stage | None":
        routine, bound, node = self._routine, self._bound, self._bound.node
        captured = {name: values[name] for name in self._reads if name in values}
        bodies = {
            name: functools.partial(routine.run_body, body, runner, captured) for name, body in self._bodies
        }
        function = functools.partial(evaluate, bound, self._constants | captured, **bodies)
        store(node, runner.run_plainly(id(bound), bound.step_name, node.operator, function), values)
        if self._rest and not self._next:
            self._next = routine.stage(self._rest, values)
        return self._next


class _Handover:
    """What a trace leaves to the segments after it."""

    def __init__(self, wanted: Values, rest: Nodes) -> None:
        self.rest = rest
        self.next: _Stage | None = None
        self.constants = {name: x for name, x in wanted.items() if type(x) is np.ndarray}
        self.sizes = {name: x for name, x in wanted.items() if type(x) is SizeArray}
        self.tensors = [name for name, x in wanted.items() if is_traced(x)]
        self.sequences = {name: len(x) for name, x in wanted.items() if type(x) is list}

    def results(self, wanted: Values) -> list[Tensor]:
        return [wanted[name] for name in self.tensors] + [
            lifted(x) for name in self.sequences for x in wanted[name]
        ]

    def fill(self, values: Values, results: Sequence[Array], sizes: Sequence[Array]) -> None:
        values.update(zip(self.tensors, results))  # noqa: B905, as a keyword is slow
        if self.constants or sizes or self.sequences:
            values.update(self.constants)
            values.update(zip(self.sizes, sizes, strict=True))
            members = iter(results[len(self.tensors) :])
            values.update(
                {name: [next(members) for _ in range(count)] for name, count in self.sequences.items()}
            )


class _Segment(Compiled):
    def __init__(self, routine: Routine, nodes: Nodes, values: Values) -> None:
        super().__init__(routine.precision)
        self._routine, self._nodes = routine, nodes
        self._sequences = _sequences_in(values)
        everything = list(routine.with_branches(nodes))
        read = dict.fromkeys(name for bound in everything for name in bound.node.inputs)
        given = [name for name in read if name in values and name not in self._sequences]
        steering = _steering(everything, {name: values[name] for name in given}, routine.model.constants)
        self.known = [name for name in given if name in steering]
        self.inputs = [name for name in given if name not in steering]
        self._earlier, self._given = set(values), self.inputs + self.known
        self.shortcut: Shortcut | None = None  # for calls like the last

    def call(self, values: Values) -> Call:
        return Call([dense(values[name]) for name in self.inputs], [values[name] for name in self.known])

    def run(self, runner: Runner, values: Values, is_whole: bool) -> "_Stage | None":
        given, shortcut = tuple(map(values.__getitem__, self._given)), self.shortcut
        is_plain = type(runner) is Runner
        results: Sequence[Array] | None
        if is_plain and shortcut and (results := shortcut.run(runner.arenas, given)):
            prepared = shortcut.prepared
        else:
            call = self.call(values)
            prepared = runner.prepared(self, call)
            results = runner.run(prepared, call, is_last=is_whole and not prepared.template.outcome.rest)
            if is_plain:
                count = len(self.inputs)
                self.shortcut = Shortcut(prepared, given, range(count), range(count, len(given)))
        handover: _Handover = prepared.template.outcome
        handover.fill(values, results, prepared.sizing.sized)
        if handover.rest and not handover.next:
            handover.next = self._routine.stage(handover.rest, values)
        return handover.next

    def free_axes(self, call: Call) -> Axes:
        declared = self._routine.declared
        return [declared.get(name, [True] * x.ndim) for name, x in zip(self.inputs, call.arrays, strict=True)]

    def trace(self, inputs: list[Node], known: list[Any], form: Any, has_free_sizes: bool) -> Traced:
        with tracing(inputs) as traced:
            values = dict(zip([*self.inputs, *self.known], [*traced, *known], strict=True))
            rest, of_constants = _trace_nodes(self._routine, self._nodes, values, self._sequences)
            rest = _with_their_constants(rest, of_constants, values)
            later = [*(name for bound in rest for name in reads(bound.node)), *self._routine.outputs]
            elsewhere = self._earlier | {name for bound in rest for name in bound.node.outputs}
            wanted = {
                name: as_array(values[name]) for name in later if name in values and name not in elsewhere
            }
            handover = _Handover(wanted, rest)
            return Traced(
                graph_of(inputs, handover.results(wanted)), handover, tuple(handover.sizes.values())
            )


_Stage: TypeAlias = _Plain | _Segment


def _trace_nodes(routine: Routine, nodes: Nodes, values: Values, sequences: set[str]) -> tuple[Nodes, Nodes]:
    """Adds to `values` all that can be traced. Returns the nodes left, and those of constants alone."""
    scope, fixed = routine.model.constants | values, {"", *routine.model.constants}
    pending, rest, of_constants = deque(nodes), [], []
    while pending:
        bound = pending.popleft()
        node = bound.node
        waits = not all([name in scope for name in node.inputs if name]) or bound.needs_values(scope)
        if waits or (_is_plain(bound, sequences) and not _is_constant(bound, scope)):
            rest.append(bound)
        elif node.operator == "If":
            (is_true,) = evaluate(bound, scope, then_branch=lambda: np.True_, else_branch=lambda: np.False_)
            pending.extendleft(reversed(routine.branch(node, "then_branch" if is_true else "else_branch")))
        else:
            results = dict(zip(node.outputs, evaluate(bound, scope), strict=False))
            scope |= results
            values |= results
            if fixed.issuperset(node.inputs) and not bound.operator.draws:
                fixed.update(node.outputs)
                of_constants.append(bound)
    return tuple(rest), tuple(of_constants)


def _is_constant(bound: Bound, scope: Values) -> bool:
    return bound.operator.folds and all(
        [type(scope[name]) is np.ndarray for name in bound.node.inputs if name]
    )


def _with_their_constants(rest: Nodes, of_constants: Nodes, values: Values) -> Nodes:
    """A weight that was handed over would no longer be a constant, so the nodes that make it go along."""
    sequences = _sequences_in(values)
    plain = {name for bound in rest if _is_plain(bound, sequences) for name in reads(bound.node)}
    needed, again = {name for bound in rest for name in reads(bound.node)} - plain, []
    for bound in reversed(of_constants):
        if not needed.isdisjoint(bound.node.outputs) and plain.isdisjoint(bound.node.outputs):
            needed.update(bound.node.inputs)
            again.append(bound)
    return (*reversed(again), *rest)


def _steering(nodes: Sequence[Bound], given: Values, constants: Mapping[str, Array]) -> set[str]:
    """The given arrays to take by value: those that nodes must know, and single numbers that lead to such."""
    known = {
        b.node.inputs[i]
        for b in nodes
        if not b.operator.eager
        for i in b.operator.known
        if i < len(b.node.inputs)
    }
    sources = {name: {name} for name, x in given.items() if x.size == 1 or name in known}
    for node, operator, _, _ in nodes:
        names = [
            name for name in node.inputs if name and not (name in constants and constants[name].size <= SMALL)
        ]
        if not operator.eager and (not operator.reads_values or all([name in sources for name in names])):
            found = set().union(*[sources[name] for name in names if operator.reads_values])
            for name in node.outputs:
                sources[name] = sources.get(name, set()) | found
    return {source for name in known for source in sources.get(name, ())}
