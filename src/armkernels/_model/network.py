"""The Network that `load` returns."""

import copyreg
import functools
import os
import threading
import weakref
from operator import is_
from typing import Any

import numpy as np

from .._checks.arrays import cast
from .._checks.records import replace
from .._graph import Network, is_traced, lifted
from .._graph.runners import Runner
from .._runtime import get_num_threads, with_threads
from .folding import with_inputs
from .inputs import checked, gather
from .interpreter import Bound
from .model import Model, ModelNode, TensorInfo, printable, quoted, shape_text, working_dtype
from .operators import Tensor, find
from .operators.weights import as_array
from .segments import Routine
from .shortcut import Shortcut

_KEPT_VARIANTS = 8


def _cast(x: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return x if x.dtype == dtype else cast(x, dtype)


def _as_declared(info: TensorInfo, x: Tensor) -> Tensor:
    """Traced, even if it is a constant, so that each call gives a new array."""
    x = lifted(as_array(x))
    if info.dtype is not None and x.dtype not in (info.dtype, working_dtype(info.dtype)):
        raise ValueError(f"output {quoted(info.name)} is declared {info.dtype}, but is {x.dtype}")
    return _cast(x, x.dtype if info.dtype is None else info.dtype)


def _routine(model: Model, precision: str) -> tuple[list[str], Routine]:
    """The names under which it takes the model's inputs, and the routine. Both ends convert float16."""
    operator = replace(find("Identity", model.opset), folds=False)

    def end(info: TensorInfo, source: str, result: str, function: Any) -> Bound:
        return Bound(
            ModelNode(info.name, "input or output", (source,), (result,), {}),
            operator,
            function,
            printable(info.name),
        )

    # No name in a file has a surrogate from this range.
    given = [f"\ud800{info.name}" if info.dtype == np.float16 else info.name for info in model.inputs]
    returned = [f"\ud801{i}" for i in range(len(model.outputs))]
    widen = functools.partial(_cast, dtype=np.dtype(np.float32))
    nodes = [
        *(
            end(info, name, info.name, widen)
            for info, name in zip(model.inputs, given, strict=True)
            if name != info.name
        ),
        *(Bound.of(node, model.opset) for node in model.nodes),
        *(
            end(info, info.name, name, functools.partial(_as_declared, info))
            for info, name in zip(model.outputs, returned, strict=True)
        ),
    ]
    declared = {
        name: [size is None for size in info.shape]
        for info, name in zip(model.inputs, given, strict=True)
        if info.shape is not None
    }
    return given, Routine(model, nodes, returned, precision, declared)


class _LoadedNetwork(Network):
    """A Network that runs the nodes of a model."""

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(self, model: Model, precision: str, threads: int | None = None) -> None:
        self._configure(precision, threads)
        self._model = model
        self._inputs, self._outputs = (
            infos[: len(infos) - len(model.variables)] for infos in (model.inputs, model.outputs)
        )
        self._variables, self._turn = model.variables, threading.Lock()
        if model.variables:
            _with_variables.add(self)
        self._names, self._routine = _routine(model, self.precision)
        self._shortcut: Shortcut | None = None  # for calls like the last
        # For calls that replace defaults, by their names.
        self._variants = functools.lru_cache(_KEPT_VARIANTS)(
            lambda names: _LoadedNetwork(with_inputs(model, names), precision, threads)
        )

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._outputs

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own keys and values, such as class names."""
        return dict(self._model.metadata)

    def reset(self) -> None:
        """Put the model's own variables, if it has any, back to their first values."""
        with self._turn:
            self._variables = self._model.variables

    def _execute(self, runner: Runner, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if named:
            if replaced := sorted(named.keys() & self._model.defaults.keys()):
                return self._variants(tuple(replaced))._execute(runner, arrays, named)
            arrays = gather(self._inputs, arrays, named)
        if self._variables:
            with self._turn:
                results, count = self._run(runner, arrays), len(self._outputs)
                if runner is self._runner:  # a plan or a profile leaves them alone
                    self._variables = results[count:]
            results = results[:count]
        else:
            results = self._run(runner, arrays)
        return results[0] if len(results) == 1 else results

    def _run(self, runner: Runner, arrays: tuple[Any, ...]) -> tuple[Tensor, ...]:
        """The outputs, and then the variables' next values."""
        is_plain, shortcut = runner is self._runner, self._shortcut
        if is_plain and shortcut and (results := shortcut.run(runner.arenas, arrays, self._variables)):
            return results
        inputs = checked(self._inputs, arrays)
        values = dict(zip(self._names, inputs + self._variables))  # noqa: B905, as a keyword is slow
        if any(map(is_traced, inputs)):
            if self._variables:
                raise TypeError("this model keeps variables, so a compiled function can't call it")
            return tuple(self._routine.run_traced(values))
        results = tuple(self._routine.run(runner, values))
        if is_plain and all(map(is_, inputs, arrays)):  # what needs converting can't take a shortcut
            self._shortcut = self._routine.shortcut(self._names, inputs, values)
        return results

    def _prepare_if_fixed(self) -> None:
        """Trace now, so that layers that don't fit together are an error of `load`."""
        shapes: list[Any] = [info.shape for info in self._model.inputs]
        if all(shape is not None and None not in shape for shape in shapes):
            stand_ins = map(np.empty, shapes, [info.dtype for info in self._model.inputs])
            values = dict(zip(self._names, stand_ins, strict=True))
            with_threads(self._threads or get_num_threads(), self._routine.prepare, values)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{printable(info.name)} {shape_text(info.shape)}" for info in infos)
            for infos in (self.inputs, self.outputs)
        )
        return f"<Network from {inputs or 'nothing'} to {outputs}>"

    def __reduce__(self) -> Any:
        from .pickling import to_state

        state = to_state(self._model, self._precision, self._threads)
        return copyreg.__newobj__, (_LoadedNetwork,), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        from .pickling import from_state

        _LoadedNetwork.__init__(self, *from_state(state))


_with_variables: weakref.WeakSet[_LoadedNetwork] = weakref.WeakSet()


def _free_turns() -> None:
    """A thread that had the turn does not exist in a forked child."""
    for network in _with_variables:
        network._turn = threading.Lock()


os.register_at_fork(after_in_child=_free_turns)
