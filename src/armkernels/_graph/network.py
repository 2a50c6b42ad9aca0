"""`compile`, and the Network that it returns."""

import functools
from collections.abc import Callable
from typing import Any, SupportsIndex, overload

import numpy as np

from .. import _core
from .._checks.arguments import choice
from .._checks.arrays import Symbol
from .._program import Label
from .._runtime import thread_count, with_threads
from .calls import flat_arguments
from .compiled import Call
from .nesting import ARRAY, put_together
from .reports import NetworkPlan, Profile, TimedStep
from .runners import OverflowWatcher, Planner, Runner, Timer

_PROFILE_RUNS = 5


class Network:
    """What `compile` and `load` return: a whole network that runs as one program.

    It prepares itself on its first call. New shapes mostly reuse those steps and packed weights, and the 32
    sets of shapes that were used last stay ready. Any number of threads may call it at once, and it survives
    `fork`.
    """

    __module__ = "armkernels"  # the name that pickles keep

    def __init__(
        self, function: Callable[..., Any], precision: str = "float32", threads: SupportsIndex | None = None
    ) -> None:
        from .function import CompiledFunction  # a model needs none of its checks

        if not callable(function):
            raise TypeError(f"function must be callable, got {type(function).__name__}")
        self._configure(precision, threads)
        self._function, self._compiled = function, CompiledFunction(function, self.precision)

    def _configure(self, precision: str, threads: SupportsIndex | None) -> None:
        self._precision = choice(precision, "precision", ("float32", "float16"))
        self._threads = None if threads is None else thread_count(threads, "threads")
        self._runner = Runner([])

    @property
    def precision(self) -> str:
        """What this CPU will really use: "float32" or "float16"."""
        return self._precision if self._precision in _core.VECTORS else "float32"

    def __call__(self, /, *arrays: Any, **named_arrays: Any) -> Any:
        """Run the network. Returns new arrays, nested as the function nests them."""
        return self._with(self._runner, arrays, named_arrays)

    def plan(self, /, *arrays: Any, **named_arrays: Any) -> NetworkPlan:
        """Say how a call would run. It runs, and packs weights for, only what later shapes depend on.

        Returns a frozen record of `steps`, `weight_bytes` and `activation_bytes`, which prints as a table.
        A step has `name`, `operation`, `algorithm` ("numpy" where no kernel runs), `dtype` and
        `output_shape`.
        """
        self._with(planner := Planner(self._runner.arenas), arrays, named_arrays)
        return planner.plan()

    def profile(self, /, *arrays: Any, **named_arrays: Any) -> Profile:
        """Run the network a few times.

        Returns the steps, each with its median `seconds`. They print as a table.
        """
        timers = [Timer(self._runner.arenas) for _ in range(_PROFILE_RUNS)]
        for timer in timers:
            self._with(timer, arrays, named_arrays)
        return Profile(
            TimedStep(
                **vars(step), seconds=float(np.median([t.seconds[key] for t in timers if key in t.seconds]))
            )
            for key, step in timers[-1].steps.items()
        )

    def _first_overflow(self, /, *arrays: Any) -> Label | None:
        """The first step in float16 whose results are not all finite."""
        self._with(watcher := OverflowWatcher(self._runner.arenas), arrays, {})
        return next(iter(watcher.spoilt), None)

    def _with(self, runner: Runner, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if self._threads is None:
            return self._execute(runner, arrays, named)
        return with_threads(self._threads, self._execute, runner, arrays, named)

    def _execute(self, runner: Runner, arrays: tuple[Any, ...], named: dict[str, Any]) -> Any:
        inputs, form = flat_arguments(arrays, named)
        if inputs is not arrays and any(isinstance(x, Symbol) for x in inputs):  # another network is tracing
            return self._compiled.inside_another(form, inputs)
        call = Call(inputs, (), form)
        prepared = runner.prepared(self._compiled, call)
        results, returned = runner.run(prepared, call, is_last=True), prepared.template.outcome
        return results[0] if returned is ARRAY else put_together(returned, iter(results))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """As a method's decorator, it gives each object a network of its own."""
        key = vars(self).get("_key")
        if instance is None or key is None:
            return self
        network = vars(instance).get(key)
        # A copy of an object starts with the original's network.
        if network is None or getattr(network._function, "__self__", None) is not instance:
            network = vars(instance)[key] = Network(
                self._function.__get__(instance, owner), self._precision, self._threads
            )
        return network

    def __set_name__(self, owner: type, name: str) -> None:
        if getattr(self._function, "__qualname__", "") == f"{owner.__qualname__}.{name}":
            self._key = f"_network of {owner.__qualname__}.{name}"  # `name` would hide a subclass's method

    def __reduce__(self) -> Any:
        """A decorated function's name now stands for the network, so that is pickled by name too."""
        name = getattr(self._function, "__qualname__", "")
        if getattr(self._function, "__globals__", {}).get(name) is self:
            return name
        return Network, (self._function, self._precision, self._threads)

    def __repr__(self) -> str:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return f"<Network of {name}, {self.precision}>"


@overload
def compile(
    function: Callable[..., Any], *, precision: str = "float32", threads: SupportsIndex | None = None
) -> Network: ...
@overload
def compile(
    *, precision: str = "float32", threads: SupportsIndex | None = None
) -> Callable[[Callable[..., Any]], Network]: ...
def compile(
    function: Callable[..., Any] | None = None,
    *,
    precision: str = "float32",
    threads: SupportsIndex | None = None,
) -> Any:
    """Compile a function of arrays into a `Network`. Also a decorator, with or without options.

    The function may call armkernels' layers and functions, and NumPy. Arguments and results may be nested
    tuples, lists and dicts. It is traced at its first call, and again for new Python numbers, or for shapes
    that an earlier trace can't serve. What it closes over keeps the values of the first call. Keeping state,
    and whatever needs an input's values, raises `TypeError`.

    `threads` is the most that the network uses; None follows `set_num_threads`.

    >>> import numpy as np, armkernels as ak
    >>> conv = ak.Conv2d(np.ones((8, 8, 3, 3)), padding=1)
    >>> block = ak.compile(lambda x: np.maximum(conv(x) + x, 0))
    >>> [step.operation for step in block.plan(np.ones((1, 8, 16, 16), np.float32)).steps]
    ['conv2d']
    """
    if function is None:
        Network(abs, precision, threads)  # for its errors
        return functools.partial(compile, precision=precision, threads=threads)
    network = Network(function, precision, threads)
    for name in "__module__", "__name__", "__qualname__", "__doc__":
        if hasattr(function, name):
            setattr(network, name, getattr(function, name))
    return network
