"""ONNX Runtime's tensors, and their binding to a session's inputs and outputs."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._model.model import DTYPES, Array, quoted


def type_name(dtype: np.dtype[Any] | None) -> str:
    name = "undefined" if dtype is None else dtype.name
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type, or ONNX's number for it."""
    if isinstance(element_type, int) and element_type not in DTYPES:
        raise RuntimeError(f"armkernels has no tensors of ONNX's type {element_type}")
    return DTYPES[element_type] if isinstance(element_type, int) else np.dtype(element_type)


def _check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(
            f"Can't allocate memory on the device {device_type!r}: armkernels has only the CPU"
        )


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("buffer_ptr is null")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else None
    array: Array = np.ndarray(shape, dtype, memory)
    return array


class OrtValue:
    """A tensor on the CPU. It shares the memory of the array that it was made from, if that is contiguous."""

    def __init__(self, array: Array) -> None:
        self._array: Array = np.asarray(array, order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _check_device(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        return self._array[...]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        new = np.asarray(data)
        if (new.dtype, new.size) != (self._array.dtype, self._array.size):
            raise RuntimeError(
                f"the OrtValue is {self._array.dtype} {self._array.shape}, got {new.dtype} {new.shape}"
            )
        self._array[...] = new.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return type_name(self._array.dtype)

    def element_type(self) -> int:
        return {dtype: number for number, dtype in DTYPES.items()}[self._array.dtype]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    has_value, is_tensor_sequence = is_tensor, is_sparse_tensor


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`. Results are copied into the outputs that have memory."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._session._accepted:
            raise RuntimeError(f"the model has no input {quoted(name)}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _check_device(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError(
                "`element_type` and `shape` are to be provided if pre-allocated memory is provided"
            )
        else:
            self._outputs[name] = OrtValue(_array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, []

    def synchronize_inputs(self) -> None:
        """A CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _store(self, results: Sequence[Array]) -> None:
        self._results = []
        for (name, bound), result in zip(self._outputs.items(), results, strict=True):
            if bound is not None:
                if (bound._array.dtype, bound._array.shape) != (result.dtype, result.shape):
                    raise RuntimeError(
                        f"output {quoted(name)} is {result.dtype} {result.shape}, "
                        f"but is bound to {bound._array.dtype} {bound._array.shape}"
                    )
                bound.update_inplace(result)
            self._results.append(bound or OrtValue(result))
