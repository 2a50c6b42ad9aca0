"""Control flow and variables"""

from collections.abc import Sequence

from .._model.interpreter import Bound, run
from .._model.model import frozen, subgraphs
from .._model.operators import node_problems
from .._model.operators.weights import as_array
from .graph import OPSET, Builder, Call, Graph, translates

_INT64, _BOOL = 7, 9  # ONNX's element types


def _inlined(call: Call, number: int, inputs: Sequence[str]) -> list[str]:
    return Graph(call.builder, number, inputs).translate()


@translates("IF")
def branch(call: Call) -> None:
    condition, *inputs = map(call.stored, call.positions)
    then, otherwise = (
        call.builder.subgraph(0, lambda number=number: _inlined(call, number, inputs))
        for number in call.options("ii")
    )
    count = len(call.operator.outputs)
    call.give_stored(*call.nodes(count, "If", condition, then_branch=then, else_branch=otherwise))


@translates("WHILE")
def loop(call: Call) -> None:
    (test, step), first = call.options("ii"), [call.stored(position) for position in call.positions]

    def trip(count: str, goes_on: str, *carried: str) -> list[str]:
        results = _inlined(call, step, carried)
        return [*_inlined(call, test, results), *results]

    body, starts = call.builder.subgraph(2 + len(first), trip), _inlined(call, test, first)
    types = {"input_types": ((_INT64,), (_BOOL,)), "output_types": ()}
    call.give_stored(*call.nodes(len(first), "Loop", "", *starts, *first, body=body, **types))


@translates("STABLEHLO_COMPOSITE")
def composite(call: Call) -> None:
    """Runs its decomposition."""
    number = call.operator.options.scalar(1, "i")
    call.give_stored(*_inlined(call, number, [call.stored(position) for position in call.positions]))


@translates("CALL_ONCE")
def call_once(call: Call) -> None:
    """Runs at load, and gives the variables their first values."""
    start = Builder(call.builder.file)
    start.depth, start.serials, start.uses = call.builder.depth, call.builder.serials, call.builder.uses
    Graph(start, call.options("i")[0], []).translate()
    if any(subgraphs(node) or node_problems(node, OPSET) for node in start.nodes):
        raise ValueError("its subgraph has control flow, or is damaged")
    values = start.constants | {name: first for first, name, _ in start.variables.values()}
    run([Bound.of(node, OPSET) for node in start.nodes], values)
    for key, variable in start.variables.items():
        call.builder.declare(key, frozen(as_array(values[variable.latest])))


@translates("VAR_HANDLE")
def variable_handle(call: Call) -> None:
    """Variables can't be used inside `IF` or `WHILE`."""
    call.graph.handles[call.output()] = call.operator.options.text(0), call.operator.options.text(1)


def _variable(call: Call) -> object:
    if call.index(0) not in call.graph.handles:
        raise ValueError("its variable must come from a VAR_HANDLE of the same subgraph")
    return call.graph.handles[call.index(0)]


@translates("READ_VARIABLE")
def read_variable(call: Call) -> None:
    call.give_stored(call.builder.variable(_variable(call), call.result))


@translates("ASSIGN_VARIABLE")
def assign_variable(call: Call) -> None:
    call.builder.assign(_variable(call), call.tensor(1), call.stored(1))
