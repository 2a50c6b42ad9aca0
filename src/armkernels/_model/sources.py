"""A model's bytes, from a path or a file object."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit, and that of `bytes` on a 32-bit CPU
_BLOCK_BYTES = 2**20
_NO_MODEL = "is not an ONNX file or a TFLite one"


class Opened(NamedTuple):
    name: str  # what to call it in a message
    file: BinaryIO
    size: int

    def first(self, count: int) -> bytes:
        self.file.seek(0)
        return self.file.read(count)


@contextlib.contextmanager
def opened(source: object) -> Iterator[Opened | None]:
    """None for what has no bytes."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise ValueError(f"{str(path)!r} {_NO_MODEL}: those are smaller than 2 GB")
        if not path.is_file():
            raise ValueError(f"{str(path)!r} {_NO_MODEL}: it is a folder, a pipe or a device")
        with path.open("rb") as file:
            yield Opened(repr(os.fspath(source)), file, size)
    elif hasattr(source, "read"):
        yield Opened("the file", io.BytesIO(data := _rest_of(source)), len(data))
    elif isinstance(source, bytes | bytearray | memoryview):
        yield Opened("the model", io.BytesIO(data := bytes(source)), len(data))
    else:
        yield None


def named_contents(source: object) -> tuple[str, object]:
    """What to call it, and its bytes. What has none is returned as it is."""
    with opened(source) as found:
        return (found.name, found.first(found.size)) if found else ("the model", source)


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
