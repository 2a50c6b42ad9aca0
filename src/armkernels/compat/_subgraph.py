"""One subgraph of a TFLite file, with tensors that are set and read by their indices."""

import contextlib
from typing import Any

import numpy as np

from .._model.folding import fold_constants
from .._model.model import Array, check_size, quoted
from .._model.network import _LoadedNetwork
from .._tflite import File, read
from .._tflite.constants import values_of
from .._tflite.schema import Signature, Tensor

_NEVER_RESULTS = "complex64", "resource"


class Subgraph:
    """The network gives the outputs, and those inner tensors that have been asked for.

    The first time that one is, the network is made anew, and the last call is repeated. So that call's
    arguments are kept, and never written to. The variables are among them.
    """

    def __init__(self, file: File, number: int, options: dict[str, Any], keeps_all: bool) -> None:
        self._file, self._number, self._options, self._keeps_all = file, number, options, keeps_all
        self.tensors, self.inputs, self.outputs, self._operators = file.subgraphs[number]
        self._shapes = {index: self.tensors[index].shape for index in self.inputs}
        self._accepted = {index: self.tensors[index].shape_signature for index in self.inputs}
        self._wanted = list(dict.fromkeys(self.outputs))
        self._network: _LoadedNetwork | None = None
        self._is_allocated = False
        self._given: dict[int, Array] = {}
        self._results: dict[int, Array] = {}
        self._arguments: list[Array] = []
        self._variables: tuple[Array, ...] = ()
        self._first_variables: tuple[Array, ...] = ()

    def tensor(self, index: int) -> Tensor:
        if not 0 <= index < len(self.tensors):
            raise ValueError(f"Invalid tensor index {index} exceeds max tensor index {len(self.tensors)}")
        return self.tensors[index]

    def shape(self, index: int) -> tuple[int, ...]:
        tensor = self.tensor(index)
        if index in self._shapes:
            return self._shapes[index]
        if self._is_allocated and index in self.outputs and not self._results:
            is_resized = any(shape != self.tensors[i].shape for i, shape in self._shapes.items())
            if is_resized or not tensor.has_rank:
                with contextlib.suppress(RuntimeError):  # zeros may be no valid input
                    self._run()  # since the file doesn't say
        return self._results[index].shape if index in self._results else tensor.shape

    def resize(self, index: int, shape: tuple[int, ...], strict: bool) -> None:
        tensor = self.tensor(index)
        if index not in self._shapes:
            raise ValueError(f"tensor {index}, {quoted(tensor.name)}, is not an input")
        if shape == self._shapes[index]:
            return
        check_size(shape)
        if strict and _widened(tensor.shape_signature, shape) != tensor.shape_signature:
            raise RuntimeError(
                f"Attempting to resize tensor {index} of shape {tensor.shape_signature} to {shape}. "
                "ResizeInputTensorStrict only allows mutating unknown dimensions identified by -1."
            )
        if (accepted := _widened(self._accepted[index], shape)) != self._accepted[index]:
            self._accepted[index], self._network = accepted, None
        self._shapes[index], self._is_allocated = shape, False
        self._given.pop(index, None)

    def allocate(self) -> None:
        if self._is_allocated:
            return
        try:
            if self._network is None:
                self._build(self._wanted)
        except ValueError as error:
            raise RuntimeError(f"armkernels: {error}") from None
        self._given = {
            index: self._given[index] if index in self._given else np.zeros(shape, self.tensors[index].dtype)
            for index, shape in self._shapes.items()
        }
        self.reset()
        self._arguments = [*self._given.values(), *self._variables]
        self._results, self._is_allocated = {}, True

    def reset(self) -> None:
        """As in LiteRT, this is for recurrent layers' states. Resource variables keep their values."""
        if any(tensor.is_variable for tensor in self.tensors):
            self._variables = self._first_variables

    def invoke(self) -> None:
        if not self._is_allocated:
            raise RuntimeError("Invoke called on model that is not ready. Run allocate_tensors() first")
        self._arguments = [*self._given.values(), *self._variables]
        self._variables = self._run()

    def set(self, index: int, value: Any) -> None:
        tensor, x = self.tensor(index), np.asarray(value)
        if x.dtype != tensor.dtype:
            raise ValueError(
                f"Cannot set tensor: Got value of type {x.dtype.name.upper()} but expected type "
                f"{tensor.type.upper()} for input {index}, name: {quoted(tensor.name)}"
            )
        if x.shape != (shape := self.shape(index)):
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Got {x.shape} but expected {shape} for input {index}"
            )
        if not self._is_allocated:
            raise ValueError("Cannot set tensor: Tensor is unallocated. Try calling allocate_tensors() first")
        if index in self._given and self._is_argument(index):
            self._given[index] = x.copy()
        elif index in self._given or index in self.outputs:
            self.get(index)[...] = x
        else:
            raise ValueError(f"Cannot set tensor: {index}, {quoted(tensor.name)}, is not an input or output")

    def get(self, index: int) -> Array:
        """An input's array may be written to, until the next `invoke`."""
        tensor = self.tensor(index)
        if tensor.data and index not in self._shapes and not tensor.is_variable:
            return values_of(tensor).astype(tensor.dtype, copy=False)
        if not self._is_allocated:
            raise ValueError("Tensor data is null. Run allocate_tensors() first")
        if index in self._given:
            if self._is_argument(index):
                self._given[index] = self._given[index].copy()
            return self._given[index]
        if index not in self._wanted:
            inner = [i for one in self._operators for i in one.outputs] if self._keeps_all else []
            inner = [i for i in inner if self.tensors[i].type not in _NEVER_RESULTS]
            self._build(list(dict.fromkeys([*self._wanted, index, *inner])))
        if index not in self._results:
            self._run()
        return self._results[index]

    def _is_argument(self, index: int) -> bool:
        return any(x is self._given[index] for x in self._arguments)

    def _build(self, wanted: list[int]) -> None:
        tensors, subgraphs = list(self.tensors), list(self._file.subgraphs)
        for index, accepted in self._accepted.items():
            tensors[index] = tensors[index]._replace(shape_signature=accepted)
            if len(accepted) != len(tensors[index].shape):
                tensors[index] = tensors[index]._replace(shape=self._shapes[index])
        subgraphs[self._number] = subgraphs[self._number]._replace(tensors=tensors)
        file = self._file._replace(subgraphs=subgraphs, signatures={"": Signature(self._number, {}, {})})
        model = fold_constants(read(file, "", wanted))
        if self._is_allocated and len(model.variables) != len(self._variables):
            raise ValueError("that tensor needs a variable that no output does, so it was not kept")
        network = _LoadedNetwork(model._replace(variables=()), **self._options)
        network._prepare_if_fixed()
        self._network, self._wanted, self._first_variables = network, wanted, model.variables
        self._variables = self._variables or model.variables

    def _run(self) -> tuple[Array, ...]:
        """Returns the variables' next values."""
        assert self._network is not None
        try:
            returned = self._network(*self._arguments)
        except ValueError as error:
            raise RuntimeError(f"armkernels: {error}") from error
        results = returned if isinstance(returned, tuple) else (returned,)
        self._results = dict(zip(self._wanted, results, strict=False))
        return results[len(self._wanted) :]


def _widened(accepted: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """With -1, which is a free size, wherever the shape needs one."""
    if len(accepted) != len(shape):
        return (-1,) * len(shape)
    return tuple([size if size == new else -1 for size, new in zip(accepted, shape, strict=True)])
