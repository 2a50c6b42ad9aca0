"""A function, compiled once for each set of input shapes."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from .. import _core
from .._checks.arguments import choice
from .._checks.arrays import Array, Shape, Symbol, aligned_empty, allocate
from .._checks.quiet import quiet
from .._program import Label, Program, Recent
from .._runtime import get_num_threads
from . import passes
from .calls import flat_arguments
from .graph import Node
from .nesting import ARRAY, Form, put_together
from .overflow import watched
from .placement import lower
from .purity import Purity
from .reports import NetworkPlan, Profile, TimedStep, describe
from .traced import trace, trace_inside

_KEPT_PROGRAMS = 32  # sets of shapes; they share packed weights and arenas
_PROFILE_RUNS = 5
_BYTE = np.dtype(np.uint8)


class _Prepared(NamedTuple):
    program: Program
    labels: list[Label]
    outputs: list[tuple[Shape, np.dtype[Any]]]
    results: Form


def _key(inputs: Sequence[Array], form: Form | None) -> Hashable:
    return get_num_threads(), form, *[(array.shape, array.dtype) for array in inputs]


class Network:
    """What `compile` and `load` return: a whole network that runs as one program.

    It prepares itself on its first call with each set of input shapes and dtypes, and keeps the 32 most
    recently used. Any number of threads may call it at once, and it survives `fork`.
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(self, function: Callable[..., Any], precision: str = "float32") -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {type(function).__name__}")
        self._function = function
        module = getattr(function, "__module__", None) or ""  # a loaded model needs no watching
        self._purity = None if module.startswith("armkernels._") else Purity(function)
        self._precision = choice(precision, "precision", ("float32", "float16"))
        self._programs: Recent[_Prepared] = Recent(_KEPT_PROGRAMS)
        self._planned: dict[Hashable, _Prepared] = {}  # the last `plan`, not packed; one caller may take it
        self._arenas: list[Array] = []  # those not in use: there is one for each thread that calls at once

    @property
    def precision(self) -> str:
        """What this CPU will really use: "float32" or "float16"."""
        return self._precision if self._precision in _core.VECTORS else "float32"

    def __call__(self, /, *arrays: Any, **named_arrays: Any) -> Any:
        """Run the network. Returns new arrays, nested as the function nests them."""
        inputs, form = self._inputs(arrays, named_arrays)
        if inputs is not arrays and any(isinstance(x, Symbol) for x in inputs):  # another network is tracing
            with self._purity.inside_another() if self._purity else contextlib.nullcontext():
                return trace_inside(self._function, form, inputs)
        prepared = self._prepared(inputs, form)
        results = self._run(prepared, prepared.program.run, inputs)[0]
        return results[0] if prepared.results is ARRAY else put_together(prepared.results, iter(results))

    def plan(self, /, *arrays: Any, **named_arrays: Any) -> NetworkPlan:
        """Say how a call would run, without running it or packing weights.

        Returns a frozen record of `steps`, `weight_bytes` and `activation_bytes`, which prints as a table.
        A step has `name`, `operation`, `algorithm` ("numpy" where no kernel runs), `dtype` and
        `output_shape`.
        """
        inputs, form = self._inputs(arrays, named_arrays)
        key = _key(inputs, form)
        program, labels, _, _ = prepared = self._programs.get(key) or self._compile(inputs, form)
        self._planned = {} if self._programs.get(key) is prepared else {key: prepared}
        return NetworkPlan(
            tuple(map(describe, program.steps, labels)), program.weight_bytes, program.arena_bytes
        )

    def profile(self, /, *arrays: Any, **named_arrays: Any) -> Profile:
        """Run the network a few times.

        Returns the steps, each with its median `seconds`. They print as a table.
        """
        inputs, form = self._inputs(arrays, named_arrays)
        prepared = self._prepared(inputs, form)
        runs = [self._run(prepared, prepared.program.time, inputs)[1] for _ in range(_PROFILE_RUNS)]
        steps = map(describe, prepared.program.steps, prepared.labels)
        times = np.median(runs, axis=0).tolist()
        return Profile(
            TimedStep(**vars(step), seconds=seconds) for step, seconds in zip(steps, times, strict=True)
        )

    def _first_overflow(self, /, *arrays: Any) -> Label | None:
        """The first step in float16 whose results are not all finite."""
        inputs, form = self._inputs(arrays, {})
        prepared, spoilt = self._compile(inputs, form), list[Label]()
        steps = watched(prepared.program.steps, prepared.labels, spoilt)
        program = Program(steps, 1 + len(inputs) + len(prepared.outputs), get_num_threads())
        self._run(prepared._replace(program=program), program.run, inputs)
        return spoilt[0] if spoilt else None

    def _arguments(
        self, arrays: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A subclass checks and orders its inputs here."""
        return arrays, named

    def _inputs(self, arrays: tuple[Any, ...], named: dict[str, Any]) -> tuple[Sequence[Array], Form | None]:
        return flat_arguments(*self._arguments(arrays, named))

    @quiet  # the passes check what they fold
    def _compile(self, inputs: Sequence[Array], form: Form | None) -> _Prepared:
        settings = passes.Settings(self.precision, get_num_threads())
        nodes = [Node(None, (), array.shape, array.dtype) for array in inputs]
        tracing = functools.partial(trace, self._function, form, nodes)
        graph, results = self._purity.traced(tracing) if self._purity else tracing()
        outputs = [(node.shape, node.dtype) for node in graph.outputs]
        for rewrite in passes.PASSES.values():
            graph = rewrite(graph, settings)
        steps, labels = lower(graph, settings.threads)
        program = Program(steps, 1 + len(inputs) + len(outputs), settings.threads, pack=False)
        return _Prepared(program, labels, outputs, results)

    def _prepared(self, inputs: Sequence[Array], form: Form | None) -> _Prepared:
        key = _key(inputs, form)
        prepared = self._programs.get(key)
        if prepared is None:
            prepared = self._planned.pop(key, None) or self._compile(inputs, form)
            self._arenas.append(self._arena(prepared.program.arena_bytes))  # if that fails, before packing
            prepared.program.pack()
            self._programs.put(key, prepared)
        return prepared

    def _arena(self, size: int) -> Array:
        try:
            arena = self._arenas.pop()
        except IndexError:
            return aligned_empty((size,), _BYTE)
        return arena if arena.size >= size else aligned_empty((size,), _BYTE)

    def _run(
        self, prepared: _Prepared, run: Callable[..., Any], inputs: Sequence[Array]
    ) -> tuple[list[Array], Any]:
        results = [allocate(shape, dtype) for shape, dtype in prepared.outputs]
        arena = self._arena(prepared.program.arena_bytes)
        try:
            return results, run(arena, *inputs, *results)
        finally:
            self._arenas.append(arena)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method's decorator, it gives each object a network of its own."""
        key = vars(self).get("_key")
        if instance is None or key is None:
            return self
        network = vars(instance).get(key)
        # A copy of an object starts with the original's network.
        if network is None or getattr(network._function, "__self__", None) is not instance:
            network = vars(instance)[key] = Network(self._function.__get__(instance, owner), self._precision)
        return network

    def __set_name__(self, owner: type, name: str) -> None:
        if getattr(self._function, "__qualname__", "") == f"{owner.__qualname__}.{name}":
            self._key = f"_network of {owner.__qualname__}.{name}"  # `name` would hide a subclass's method

    def __reduce__(self) -> Any:
        """A decorated function's name now stands for the network, so that is pickled by name too."""
        name = getattr(self._function, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Network, (self._function, self._precision)

    def __repr__(self) -> str:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return f"<Network of {name}, {self.precision}>"


@overload
def compile(function: Callable[..., Any], *, precision: str = "float32") -> Network: ...
@overload
def compile(*, precision: str = "float32") -> Callable[[Callable[..., Any]], Network]: ...
def compile(function: Callable[..., Any] | None = None, *, precision: str = "float32") -> Any:
    """Compile a function of arrays into a `Network`. Also a decorator, with or without `precision`.

    The function may call armkernels' layers and functions, and NumPy. Arguments and results may be nested
    tuples, lists and dicts. It is traced for each set of shapes and Python numbers. What it closes over keeps
    the values of the first call. Keeping state, and whatever needs an input's values, raises `TypeError`.

    >>> import numpy as np, armkernels as ak
    >>> conv = ak.Conv2d(np.ones((8, 8, 3, 3)), padding=1)
    >>> block = ak.compile(lambda x: np.maximum(conv(x) + x, 0))
    >>> [step.operation for step in block.plan(np.ones((1, 8, 16, 16), np.float32)).steps]
    ['conv2d']
    """
    if function is None:
        choice(precision, "precision", ("float32", "float16"))
        return functools.partial(compile, precision=precision)
    network = Network(function, precision)
    for name in "__module__", "__name__", "__qualname__", "__doc__":
        if hasattr(function, name):
            setattr(network, name, getattr(function, name))
    return network
