"""What has no kernel runs in NumPy, as a step between two runs of C."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._checks.arrays import Shape
from .._program import NumpyStep, Order, View
from .operation import Lowering, Operation


class Numpy(Operation, eq=False):
    """A pure function of its inputs. It serves one traced call, so it knows its result's type."""

    function: Callable[..., Any]
    origin: Callable[..., Any]  # the NumPy function that was called; `function` adds its plain arguments
    result: Shape
    result_dtype: np.dtype[Any]
    is_pointwise: bool = False
    arguments: tuple[Any, ...] = ()  # given after the inputs. The only place for free sizes

    @property
    def name(self) -> str:  # type: ignore[override]
        return str(getattr(self.origin, "__name__", "function")).strip("_<>")

    def shape(self, *shapes: Shape) -> Shape:
        return self.result

    def dtype(self, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
        return self.result_dtype

    def order(self, inputs: Sequence[View], shape: Shape) -> Order | None:
        """NumPy's elementwise results follow their inputs."""
        return next(
            (view.order for view in inputs if view.shape == shape and view.buffer.constant is None), None
        )

    def lower(self, into: Lowering, inputs: Sequence[View], output: View) -> None:
        into.add(NumpyStep(self.function, tuple(inputs), output, self.arguments))
