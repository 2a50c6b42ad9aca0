"""ONNX Runtime's session."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...._checks.arrays import cast
from ...._loading import load
from ...._model.inputs import checked, gather
from ...._model.model import Array, TensorInfo
from ...._model.network import _LoadedNetwork
from ...._model.sources import named_contents
from ...._onnx.protobuf import parse
from ..._settings import load_options
from ._binding import IOBinding, OrtValue, type_name
from .onnxruntime_pybind11_state import (
    CPU,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelMetadata,
    NodeArg,
    NoSuchFile,
    RunOptions,
    SessionOptions,
)

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None


def _load(source: str | bytes, threads: int) -> _LoadedNetwork:
    options = load_options(threads)
    try:
        network = load(source, **options)
        if any(info.dtype is None for info in network.outputs):  # named outputs have their types inferred
            return load(source, outputs=[info.name for info in network.outputs], **options)
        return network
    except OSError as error:
        raise (NoSuchFile if isinstance(error, FileNotFoundError) else Fail)(str(error)) from None
    except ValueError as error:
        try:
            name, data = named_contents(source)
            parse(data, name)
        except ValueError:
            raise InvalidProtobuf(str(error)) from None
        raise InvalidGraph(f"armkernels: {error}") from None


def _input(info: TensorInfo | None, value: Any) -> Any:
    """ONNX Runtime casts a list to the input's type, and checks no shape where a scalar is declared."""
    if isinstance(value, OrtValue):
        value = value._array
    elif isinstance(value, list) and info and info.dtype:
        value = cast(np.array(value), info.dtype)
    if info and info.shape == () and isinstance(value, np.ndarray) and value.size == 1:
        return value.reshape(())
    return value


class InferenceSession:
    """A model, from a path or from bytes. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        InferenceSession.set_providers(self, providers, provider_options)
        source = os.fspath(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None  # private, but applications read it
        self._sess_options = sess_options or SessionOptions()
        self.__network = _load(source, self._sess_options.intra_op_num_threads)
        model = self.__network._model
        self._accepted = {info.name: info for info in model.inputs} | dict(model.defaults)
        self._required = frozenset(info.name for info in model.inputs)
        self._positions = {info.name: i for i, info in enumerate(model.outputs)}

    def _node_args(self, infos: Iterable[TensorInfo]) -> list[NodeArg]:
        def shape(info: TensorInfo) -> tuple[int | str | None, ...]:
            names = dict(enumerate(self.__network._model.size_names.get(info.name, ())))
            sizes = [names.get(axis) if size is None else size for axis, size in enumerate(info.shape or ())]
            return tuple(self._sess_options._sizes.get(s, s) if isinstance(s, str) else s for s in sizes)

        return [NodeArg(info.name, type_name(info.dtype), shape(info)) for info in infos]

    def get_inputs(self) -> list[NodeArg]:
        return self._node_args(self.__network.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._node_args(self.__network.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._node_args(self.__network._model.defaults.values())

    def get_modelmeta(self) -> ModelMetadata:
        provenance: Mapping[str, Any] = self.__network._model.provenance
        return ModelMetadata(self.__network.metadata, **provenance)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        """Any other provider falls back to the CPU, with a warning."""
        if providers is not None and provider_options is not None and len(providers) != len(provider_options):
            raise ValueError(
                "'providers' and 'provider_options' should be the same length if both are given."
            )
        for provider in [providers] if isinstance(providers, str) else providers or ():
            name = provider[0] if isinstance(provider, tuple) and provider else provider
            if not isinstance(name, str):
                raise ValueError("'providers' values must be either strings or (string, dict) tuples.")
            if name != CPU:
                warnings.warn(
                    f"Specified provider '{name}' is not in available provider names."
                    f"Available providers: '{CPU}'",
                    stacklevel=2,
                )

    def enable_fallback(self) -> None:
        """There is only one provider."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """No profile is written."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        if not self._required.issubset(input_feed.keys()):
            missing = [info.name for info in self.__network.inputs if info.name not in input_feed]
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(input_feed)}).")
        if isinstance(output_names, str):
            raise TypeError(f"output_names must be a list of names, got {output_names!r}")
        for name in output_names or ():
            if name not in self._positions:
                raise InvalidArgument(f"Invalid output name:{name}")
        if run_options is not None and run_options.terminate:
            raise Fail("Exiting due to terminate flag being set to true.")
        feed = {name: _input(self._accepted.get(name), x) for name, x in input_feed.items() if x is not None}
        try:
            returned = self.__network(**feed)
        except (TypeError, ValueError) as error:
            raise (Fail if self._accepts(feed) else InvalidArgument)(str(error)) from error
        results = returned if isinstance(returned, tuple) else (returned,)
        return [results[self._positions[name]] for name in output_names] if output_names else list(results)

    def _accepts(self, feed: Mapping[str, Any]) -> bool:
        try:
            infos = [info for name, info in self._accepted.items() if name in feed]
            checked(infos, gather(infos, (), feed))
        except (TypeError, ValueError):
            return False
        return True

    # A subclass's own `run` is not called by these, as in ONNX Runtime.
    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(
            map(OrtValue, InferenceSession.run(self, output_names, input_dict_ort_values, run_options))
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the results, `user_data`, and the text of any error."""

        def work(feed: Mapping[str, Any]) -> None:
            try:
                results, problem = InferenceSession.run(self, output_names, feed, run_options), ""
            except Exception as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        if not iobinding._outputs:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            results = InferenceSession.run(self, list(iobinding._outputs), iobinding._inputs, run_options)
        except (Fail, InvalidArgument, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from error
        iobinding._store(results)
