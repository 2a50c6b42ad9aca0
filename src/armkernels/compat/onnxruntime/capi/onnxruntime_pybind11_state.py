"""ONNX Runtime's errors, options and records."""

import enum
from dataclasses import dataclass, field
from typing import NoReturn

CPU = "CPUExecutionProvider"


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class NoSuchFile(Exception): ...


class InvalidProtobuf(Exception): ...


class InvalidGraph(Exception): ...


class NotImplemented(Exception): ...


# These are never raised, but applications name them in `except`.
class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class ModelLoaded(Exception): ...


class EPFail(Exception): ...


class NotFound(Exception): ...


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(eq=False, slots=True)
class _Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)

    def _add_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def _get_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


@dataclass(eq=False, slots=True)
class SessionOptions(_Options):
    """`intra_op_num_threads` is obeyed. The other attributes only tune ONNX Runtime."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _sizes: dict[str, int] = field(default_factory=dict)

    add_session_config_entry = _Options._add_entry
    get_session_config_entry = _Options._get_entry

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._sizes[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """The size stays free."""

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        raise Fail(f"armkernels can't load ONNX Runtime's libraries of operators, such as {path!r}")

    def add_initializer(self, *weights: object) -> NoReturn:
        raise NotImplemented("armkernels takes weights only from the model's own files")  # noqa: F901

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer


@dataclass(eq=False, slots=True)
class RunOptions(_Options):
    """`terminate` refuses calls that have not begun."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False

    add_run_config_entry = _Options._add_entry
    get_run_config_entry = _Options._get_entry


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output. A free size is its name, or None if it has none."""

    name: str
    type: str
    _shape: tuple[int | str | None, ...]

    @property
    def shape(self) -> list[int | str | None]:
        """A new list, which applications often fill in."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(eq=False)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0


def get_available_providers() -> list[str]:
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"
