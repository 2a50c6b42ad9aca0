"""What the emulated board runs on: Debian 12's trees and QEMU, and ARM wheels. Each is fetched once."""

import os
import sys
from pathlib import Path

from bench.armcost.boards import ARMV7L, Arch
from bench.harness.folders import cached
from bench.harness.process import output_of, say

PYTHON = "3.11"
NUMPY = {"aarch64": "2.4.6", "armv7l": "1.24.2"}  # PyPI has none for armv7l, so that one is Debian's

_GLIBC_MINOR = 36
_PACKAGES = "base-files,python3,libpython3-dev,libc6-dev,libgomp1,libstdc++6,libatomic1"


def tree(arch: Arch) -> Path:
    extras = ",python3-numpy,libopenblas0-pthread" if arch == ARMV7L else ""
    return _debian(arch.debian, f"--arch={arch.debian}", f"--include={_PACKAGES}{extras}")


def numpy(arch: Arch) -> list[Path]:
    """The folders to put on the board's path, for NumPy."""
    return [] if arch == ARMV7L else [wheel(arch, "numpy", NUMPY[arch.machine])]


def qemu(arch: Arch) -> list[str]:
    """Debian 12's QEMU, whatever the host runs: Debian 13's is static and loads no plugins."""
    root = _debian("qemu", "--include=qemu-user")
    loader = next(root.glob("lib/*-linux-gnu/ld-linux*"))
    libraries = f"{loader.parent}:{root}/usr/lib/{loader.parent.name}"
    return [str(loader), "--library-path", libraries, str(root / "usr/bin" / arch.qemu)]


def wheel(arch: Arch, package: str, version: str) -> Path:
    """A folder that holds one package for the board, without its dependencies."""

    def install(folder: Path) -> None:
        say(f"fetching {package} {version} for {arch.machine}")
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC_MINOR + 1))]
        options = ["--no-deps", "--only-binary=:all:", f"--python-version={PYTHON}", f"--target={folder}"]
        options += [f"--platform={tag}_{arch.machine}" for tag in tags]
        output_of(sys.executable, "-m", "pip", "install", *options, f"{package}=={version}")

    return cached(f"{package}-{version}-{arch.machine}", install)


def _debian(name: str, *options: str) -> Path:
    def unpack(folder: Path) -> None:
        say(f"unpacking Debian 12's {name} tree")
        mode = "root" if os.geteuid() == 0 else "chrootless"  # unpacking alone needs no privilege
        output_of("mmdebstrap", "--variant=extract", f"--mode={mode}", *options, "bookworm", folder)

    return cached(f"debian12-{name}", unpack)
