"""LiteRT's `Interpreter`, which is also tflite_runtime's, over armkernels' reader and networks."""

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from .._model.model import Array
from .._model.sources import named_contents
from .._tflite import parse
from ._settings import load_options
from ._subgraph import Subgraph

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

_OTHER_TYPES = {"string": np.bytes_, "resource": np.object_, "variant": np.object_}


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _NoDelegateError(OSError, ValueError):
    """LiteRT raises the first without a delegate's library, and the second without its device."""


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> NoReturn:
    """Always raises, so that an application falls back to the CPU."""
    raise _NoDelegateError(f"Failed to load delegate from {library}\narmkernels runs only on the CPU")


class Delegate:
    def __init__(self, library: str, options: Mapping[str, Any] | None = None) -> None:
        load_delegate(library, options)


def _details(subgraph: Subgraph, index: int) -> dict[str, Any]:
    tensor, shape = subgraph.tensor(index), subgraph.shape(index)
    is_uniform = len(tensor.scales) == len(tensor.zero_points) == 1
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(
            tensor.shape_signature if -1 in tensor.shape_signature else shape, np.int32
        ),
        "dtype": _OTHER_TYPES.get(tensor.type) or tensor.dtype.type,
        "quantization": (tensor.scales.item(), tensor.zero_points.item()) if is_uniform else (0.0, 0),
        "quantization_parameters": {
            "scales": tensor.scales.astype(np.float32),
            "zero_points": tensor.zero_points[: len(tensor.scales)].astype(np.int32),
            "quantized_dimension": tensor.axis,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }


class Interpreter:
    """A TFLite model, from a path or from bytes. Like LiteRT's, it is for one thread at a time."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: bool,
    ) -> None:
        for name in experimental:
            if not name.startswith("experimental_"):
                raise TypeError(f"Interpreter got an unexpected keyword argument {name!r}")
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"Unrecognized passed in op resolver type: {experimental_op_resolver_type}")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads should be an int >= 1, got {num_threads!r}")
        if bool(model_path) == bool(model_content):
            raise ValueError("`model_path` or `model_content` must be specified, and not both.")
        if experimental_delegates:
            raise ValueError("armkernels runs only on the CPU, and takes no delegates")
        try:
            name, data = named_contents(os.fspath(model_path) if model_path else model_content)
        except OSError as error:
            raise ValueError(f"Could not open '{model_path}': {error.strerror}") from None
        if not isinstance(data, bytes) or data[4:8] != b"TFL3":
            raise ValueError(f"{name} is not a valid Flatbuffer buffer of a TFLite model")
        self._file, options = parse(data), load_options(num_threads)
        self._subgraphs = [
            Subgraph(self._file, number, options, experimental_preserve_all_tensors)
            for number in range(len(self._file.subgraphs))
        ]
        self._main = self._subgraphs[0]

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def invoke(self) -> None:
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset()

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        sizes = np.array(tensor_size, np.int32)
        if sizes.ndim != 1:
            raise ValueError(f"Shape should be 1D instead of {sizes.ndim}.")
        self._main.resize(input_index, tuple(sizes.tolist()), strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of any tensor, even an inner one."""
        return np.array(self._subgraph(subgraph_index).get(tensor_index), order="C")

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's own memory, which holds until the next `invoke`."""
        return lambda: self._main.get(tensor_index)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [_details(self._main, index) for index in self._main.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [_details(self._main, index) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        subgraph = self._subgraph(subgraph_index)
        return [_details(subgraph, index) for index in range(len(subgraph.tensors))]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(signature.inputs), "outputs": sorted(signature.outputs)}
            for key, signature in self._file.signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        if signature_key is None:
            if (count := len(self._file.signatures)) != 1:
                raise ValueError(
                    f"signature_key may be None only if the model has 1 signature; it has {count}"
                )
            (signature_key,) = self._file.signatures
        return SignatureRunner(self, signature_key)

    def _subgraph(self, number: int) -> Subgraph:
        if not 0 <= number < len(self._subgraphs):
            raise ValueError(f"subgraph_index is out of range: {number}, of {len(self._subgraphs)} subgraphs")
        return self._subgraphs[number]


class SignatureRunner:
    """Takes a signature's inputs by name, at any size, and returns a dict of its outputs."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        if signature_key not in interpreter._file.signatures:
            raise ValueError(f'Invalid signature_key provided: "{signature_key}".')
        signature = interpreter._file.signatures[signature_key]
        self._subgraph = interpreter._subgraph(signature.subgraph)
        self._inputs = dict(sorted(signature.inputs.items()))
        self._outputs = dict(sorted(signature.outputs.items()))

    def __call__(self, /, **kwargs: Array) -> dict[str, Array]:
        if kwargs.keys() != self._inputs.keys():
            raise ValueError(
                f"Invalid inputs for SignatureDef: expected {list(self._inputs)}, got {list(kwargs)}"
            )
        for name, value in kwargs.items():
            self._subgraph.resize(self._inputs[name], tuple(value.shape), strict=False)
        self._subgraph.allocate()
        for name, value in kwargs.items():
            self._subgraph.set(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.get(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(self._subgraph, index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: _details(self._subgraph, index) for name, index in self._outputs.items()}
