"""The share of the CPUs that a container, or a systemd unit, allows this process."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from . import files


@functools.cache
def cpu_quota(root: Path = files.ROOT) -> float | None:
    """CPUs' worth of time: the least that the process's control group or any above it allows."""
    return min(filter(None, map(_quota_of, _groups(root))), default=None)


def _quota_of(group: Path) -> float | None:
    quota, _, period = files.text(group / "cpu.max").partition(" ")  # version 2
    if not quota:
        quota, period = (files.text(group / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    limited = quota.isdecimal() and period.isdecimal() and int(period) > 0  # else "max" or -1
    return int(quota) / int(period) if limited else None


def _groups(root: Path) -> Iterator[Path]:
    """The folders of the process's groups, and of all their visible ancestors."""
    memberships = {}
    for controllers, path in re.findall(r"^\d+:(.*?):(.*)", files.text(root / "proc/self/cgroup"), re.M):
        if not controllers or "cpu" in controllers.split(","):
            memberships["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for kind, top, mount_point in _mounts(root):
        if group := memberships.get(kind):
            # A container often sees only its own group, mounted as if it were the top.
            below = group.relative_to(top).parts if group.is_relative_to(top) else ()
            if ".." not in below:  # or else the process is outside the groups that it can see
                for depth in range(len(below) + 1):
                    yield root.joinpath(mount_point.lstrip("/"), *below[:depth])


def _mounts(root: Path) -> Iterator[tuple[str, str, str]]:
    """Each hierarchy that may limit the CPU: its kind, the group at its top, and where it is mounted."""
    for line in files.text(root / "proc/self/mountinfo").splitlines():
        if " - cgroup" in line and (mount := re.match(r"(?:\S+ ){3}(\S+) (\S+) .*- (\S+) \S+ (\S+)", line)):
            top, mount_point, kind, options = map(_unescaped, mount.groups())
            if kind == "cgroup2" or "cpu" in options.split(","):
                yield kind, top, mount_point


def _unescaped(field: str) -> str:
    """The kernel writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), field)
