"""Builds the extension: the runtime once, and the kernels and drivers once for each back end and
element type."""

import itertools
import os
import platform
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/armkernels/_neon")
# GCC would otherwise fuse multiplies and adds as it liked, and results would vary with the build.
C_FLAGS = ["-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
STRICT_FLAGS = ["-Wall", "-Wextra", "-Werror"]
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_thread_limit(); }\n"
HALVES, SDOT = "-march=armv8.2-a+fp16", "-march=armv8.2-a+dotprod"
ARMV8_2_PROBE = """#include <arm_neon.h>
float16x8_t halves(float16x8_t x) { return vfmaq_f16(x, x, x); }
int32x4_t dots(int32x4_t sum, int8x16_t x) { return vdotq_s32(sum, x, x); }
"""
# The buffer protocol joined the limited API in 3.11, so 3.10 needs a wheel of its own.
LIMITED_API = sys.version_info >= (3, 11)


def scheduling_flags(macros: set[str]) -> list[str]:
    """Keeps kernels in the order written. Compilers otherwise move instructions until registers spill."""
    if "__clang__" not in macros:
        in_order = ["-mtune=cortex-a53"] if "__aarch64__" in macros else []  # the other cores don't mind
        return ["-fno-schedule-insns", "-fno-tree-ter", "-fno-ipa-cp-clone", *in_order]
    return ["-mllvm", "-pre-RA-sched=source"] if "__arm__" in macros else []


def page_flags(macros: set[str]) -> list[str]:
    """Some 32-bit linkers lay a library out for 4 KB pages. A Pi 5's are 16 KB, and some servers' 64 KB."""
    on_arm_linux = "__linux__" in macros and {"__arm__", "__aarch64__"} & macros
    # The Cortex-A53's erratum 843419 strikes an `adrp` at the end of a page.
    erratum = ["-Wl,--fix-cortex-a53-843419"] if "__aarch64__" in macros else []
    return ["-Wl,-z,max-page-size=65536", *erratum] if on_arm_linux else []


def keep_one_architecture(commands: list[list[str]]) -> None:
    """Narrows universal2 flags, which python.org's macOS builds have, to this Mac's architecture.

    Each architecture has its own back ends and flags, so one run of the compiler can't serve two.
    """
    names = {name for flag, name in itertools.pairwise(commands[0]) if flag == "-arch"}
    if len(names) > 1:
        flags = ["-arch", platform.machine()]
        for command in commands:
            command[:] = [word for word in command if word not in {"-arch", *names}] + flags
        os.environ["ARCHFLAGS"] = " ".join(flags)  # setuptools reads it again for each command


def wheel_options() -> dict[str, str]:
    options = {"py_limited_api": "cp311"} if LIMITED_API else {}
    if universal := re.fullmatch(r"macosx-(\d+).*-universal2", sysconfig.get_platform()):
        options["plat_name"] = f"macosx-{max(int(universal[1]), 11)}.0-{platform.machine()}"
    return options


def possible_backends(macros: set[str]) -> dict[str, list[str]]:
    """Each back end that the compiler's target can have, with its flags."""
    scalar = {"scalar": ["-Wno-psabi"]}  # its wide vectors never cross a real call
    if "__AARCH64EL__" in macros:
        return {"neon": []} | scalar
    if {"__ARMEL__", "__ARM_PCS_VFP"} <= macros:
        return {"neon": ["-march=armv7-a", "-mfpu=neon"]} | scalar
    if "__x86_64__" in macros:
        return {"avx512": ["-mavx512f", "-mavx512vl", "-mfma"], "avx2": ["-mavx2", "-mfma"]} | scalar
    return scalar


def chosen_backends(macros: set[str]) -> dict[str, list[str]]:
    possible = possible_backends(macros)
    names = os.environ.get("ARMKERNELS_BUILD_BACKENDS", "").replace(",", " ").split()
    if not names:  # every aarch64 has NEON, so it needs no fallback
        names = ["neon"] if "__AARCH64EL__" in macros else list(possible)
    if not set(names) <= set(possible):
        sys.exit(
            f"ARMKERNELS_BUILD_BACKENDS names {names}, but this compiler's target can have {[*possible]}"
        )
    # Nearly every CPU since ARMv6 has NEON, so there the fallback is built for size: a quarter as large.
    if {"neon", "scalar"} <= set(names) and not any(macro.startswith("__ARM_ARCH_6") for macro in macros):
        possible["scalar"] += ["-Os", "-DUNSPECIALISED"]
    return {name: possible[name] for name in names}


def variants(backend: str, macros: set[str]) -> dict[str, tuple[str, list[str]]]:
    """A back end's builds: each one's element type and flags. Newer cores' are chosen at run time."""
    builds: dict[str, tuple[str, list[str]]] = {"float32": ("float32", [])}
    if backend != "avx512":  # which takes AVX2's
        builds["int8"] = "int8", []
    if backend == "neon" and "CAN_BUILD_FOR_ARMV8_2" in macros:
        builds |= {"float16": ("float16", [HALVES]), "sdot": ("int8", [SDOT])}
    return builds


def sources(element: str) -> list[Path]:
    """drivers/table.c lists the same drivers."""
    kernels = [
        *CORE.glob("kernels/*.c"),
        *CORE.glob(f"kernels/{'int8' if element == 'int8' else 'floats'}/*.c"),
    ]
    names = ["table", "arithmetic", "chain", "conv", "direct", "stencil", "resize", "winograd"]
    names += ["average", "matmul"] if element == "float16" else []
    drivers = [path for path in CORE.glob("drivers/*.c") if element == "float32" or path.stem in names]
    return sorted(kernels) + sorted(drivers)


def objects(
    macros: set[str], backends: dict[str, list[str]], openmp: list[str]
) -> list[tuple[Path, str, list[str]]]:
    """Each object's source, folder and flags."""
    jobs, built = [], []
    for name, flags in backends.items():
        for variant, (element, more) in variants(name, macros).items():
            header = name if element == "float32" else f"{name}_{element}"
            names = [f"-DBACKEND={name}_{variant}", f'-DBACKEND_NAME="{name}"', f"-DELEMENT_{element}"]
            names.append(f"-DFLOAT32_BACKEND={name}_float32")
            own = [*flags, *more, *scheduling_flags(macros), *names, f'-DVECTOR_HEADER="simd/{header}.h"']
            jobs += [(source, f"{name}/{variant}", own) for source in sources(element)]
            built.append(f"-DBUILT_{name}_{variant}")
    return jobs + [(source, "common", [*openmp, *built]) for source in sorted(CORE.glob("runtime/*.c"))]


class BuildBackends(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.force = True  # timestamps know nothing of flags and back ends

    def build_extension(self, ext: Extension) -> None:
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        keep_one_architecture([self.compiler.compiler_so, self.compiler.linker_so])
        macros = self.target_macros()
        if "__AARCH64EL__" in macros and self.compiles(ARMV8_2_PROBE, f"{HALVES}+dotprod", "-c"):
            macros.add("CAN_BUILD_FOR_ARMV8_2")
        openmp = ["-fopenmp"] if self.has_openmp() else []
        jobs = objects(macros, chosen_backends(macros), openmp)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            ext.extra_objects = list(pool.map(lambda job: self.compile_one(*job), jobs))
        ext.extra_link_args = [*openmp, *page_flags(macros), "-pthread"]
        super().build_extension(ext)

    def compile_one(self, source: Path, folder: str, flags: list[str]) -> str:
        strict = STRICT_FLAGS if os.environ.get("ARMKERNELS_WERROR") == "1" else []
        # Python's own flags often hold -O2, which unrolls too little, and -g, which makes 10 MB.
        # A test build asks for less, and gets the asserts.
        asked = os.environ.get("CFLAGS", "").split()
        level = ["-UNDEBUG"] if {"-O0", "-O1", "-Og"} & set(asked) else ["-O3", "-g0", "-DNDEBUG"]
        objects: list[str] = self.compiler.compile(
            [str(source)],
            output_dir=str(Path(self.build_temp, folder)),
            include_dirs=[str(CORE)],
            extra_postargs=[*C_FLAGS, *level, *strict, *flags],
        )
        return objects[0]

    def target_macros(self) -> set[str]:
        """Asks the compiler, since it may be a cross compiler, and 32-bit Pi OS's `uname` says aarch64."""
        command = [*self.compiler.compiler_so, "-dM", "-E", "-x", "c", os.devnull]
        listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return {line.split()[1] for line in listing.splitlines()}

    def compiles(self, source: str, *flags: str) -> bool:
        command = [
            *self.compiler.compiler_so,
            *flags,
            "-x",
            "c",
            "-",
            "-o",
            str(Path(self.build_temp, "probe")),
        ]
        return subprocess.run(command, input=source, capture_output=True, text=True).returncode == 0

    def has_openmp(self) -> bool:
        found = self.compiles(OPENMP_PROBE, "-fopenmp")
        if not found:
            self.warn("this compiler has no OpenMP, so armkernels will run on one thread")
        return found


setup(
    ext_modules=[
        Extension(
            "armkernels._core",
            ["src/armkernels/_core.pyx"],
            include_dirs=[str(CORE)],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED_API else [],
            extra_compile_args=["-Os", "-fvisibility=hidden"],
            py_limited_api=LIMITED_API,
        )
    ],
    cmdclass={"build_ext": BuildBackends},
    options={"bdist_wheel": wheel_options()},
)
