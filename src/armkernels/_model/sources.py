"""A model's bytes, from a path or a file object."""

import io
import os
from pathlib import Path
from typing import Any

_MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit, and that of `bytes` on a 32-bit CPU
_BLOCK_BYTES = 2**20
_NO_MODEL = "is not an ONNX file or a TFLite one"


def named_contents(source: object) -> tuple[str, object]:
    """What to call it, and its bytes. What has none is returned as it is."""
    if isinstance(source, str | os.PathLike):
        return repr(os.fspath(source)), _contents(Path(source))
    if hasattr(source, "read"):
        return "the file", _rest_of(source)
    return "the model", bytes(source) if isinstance(source, bytes | bytearray | memoryview) else source


def _contents(path: Path) -> bytes:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise ValueError(f"{str(path)!r} {_NO_MODEL}: those are smaller than 2 GB")
    if not path.is_file():
        raise ValueError(f"{str(path)!r} {_NO_MODEL}: it is a folder, a pipe or a device")
    return path.read_bytes()


def _rest_of(file: Any) -> bytes:
    data = io.BytesIO()
    while not isinstance(file, io.TextIOBase) and isinstance(block := file.read(_BLOCK_BYTES), bytes):
        if not block:
            return data.getvalue()
        if data.tell() + len(block) > _MAX_FILE_BYTES:
            raise ValueError(f"the file {_NO_MODEL}: those are smaller than 2 GB")
        data.write(block)
    raise TypeError("model must be a file that gives bytes: open it with 'rb'")


def path_of(source: Any) -> Path | None:
    """Where the model is on disk, if it is. A file's `name` may also be its name in an archive."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    try:
        path = Path(os.fsdecode(source.name))
        return path if os.path.samestat(path.stat(), os.fstat(source.fileno())) else None
    except (AttributeError, OSError, TypeError, ValueError):
        return None
