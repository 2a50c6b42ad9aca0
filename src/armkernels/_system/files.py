"""Reads the small files of /sys and /proc. Any of them may be missing, forbidden or garbled."""

import re
from pathlib import Path

ROOT = Path("/")
CPUS = "sys/devices/system/cpu"


def text(path: Path) -> str:
    """The file's contents, or "" if it can't be read."""
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""


def number(path: Path) -> int:
    """The file's count, or 0 if it holds none."""
    digits = text(path)
    return int(digits) if digits.isdecimal() else 0


def cpu_list(path: Path) -> set[int]:
    """The CPUs in a list such as "0-3,6"."""
    runs = re.findall(r"(\d+)(?:-(\d+))?", text(path))
    return {cpu for first, last in runs for cpu in range(int(first), int(last or first) + 1)}
