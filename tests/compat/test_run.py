"""`install` and `python -m armkernels run`. No engine is needed: the "real" ones here are empty packages."""

import os
import textwrap
import zipfile

import pytest
from support import EMULATED, python, run_script

import armkernels as ak

REPORT = """
import sys
print(__name__, sys.argv, sys.path[0], __file__, __package__, sys.modules["__main__"].__dict__ is globals())
sys.exit(3)
"""

CHILDREN = """
import multiprocessing, subprocess, sys

def engine():
    import armkernels, onnxruntime
    from armkernels.compat._settings import load_options
    return onnxruntime.__name__, load_options(1), armkernels.get_num_threads()

def report():
    print(*engine(), flush=True)

if __name__ == "__main__":
    for method in sys.argv[1:]:
        child = multiprocessing.get_context(method).Process(target=report)
        child.start()
        child.join()
    subprocess.run([sys.executable, "-c", "import app; app.report()"], check=True)
    light = "import sys, sitecustomize; print(sitecustomize.OWN, 'numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", light], check=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, best_back_end_only):
    """The current one, with other engines on the path."""
    for name in (
        "onnxruntime/__init__",
        "tflite_runtime/__init__",
        "tflite_runtime/interpreter",
        "sitecustomize",
    ):
        write(tmp_path / "site" / f"{name}.py", "OWN = True")
    package = os.path.dirname(os.path.dirname(os.path.abspath(ak.__file__)))
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}{os.pathsep}{package}")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    path.chmod(0o755)


def run(*arguments, **variables):
    return python("-m", "armkernels", "run", *arguments, **variables)


def test_install():
    assert run_script(
        """
        import importlib.util, armkernels
        armkernels.compat.install()
        assert all(map(importlib.util.find_spec, ["onnxruntime", "ai_edge_litert.interpreter"]))
        import onnxruntime, tflite_runtime.interpreter
        from onnxruntime.capi.onnxruntime_pybind11_state import Fail
        from ai_edge_litert import interpreter
        from armkernels.compat import litert, onnxruntime as ours
        armkernels.compat.install()
        assert onnxruntime is ours and Fail is ours.capi.onnxruntime_pybind11_state.Fail
        assert interpreter is tflite_runtime.interpreter is litert and tflite_runtime.OWN
        try:
            import onnxruntime.quantization
        except ModuleNotFoundError as error:
            print(error.name)
        """
    ) == ["onnxruntime.quantization"]


@pytest.mark.native
@pytest.mark.parametrize("name", ["onnxruntime", "tflite_runtime.interpreter"])
def test_install_comes_too_late(name):
    process = python("-c", f"import {name}, armkernels.compat; armkernels.compat.install()")
    assert f"RuntimeError: the real {name} is already imported" in process.stderr


@pytest.mark.native
@pytest.mark.parametrize("target", ["app/tool.py", "link.py", "app", "app.zip", "-m app", "-m app.tool"])
def test_it_starts_as_python_would(target, folder):
    write(folder / "app/tool.py", REPORT)
    write(folder / "app/__main__.py", REPORT)
    (folder / "link.py").symlink_to("app/tool.py")
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("__main__.py", REPORT)
    arguments = *target.split(), "--threads", "x", "--", "-m", "-h"
    ours, expected = run(*arguments), python(*arguments)
    assert (ours.returncode, ours.stdout, ours.stderr) == (3, expected.stdout, "")


@pytest.mark.native
def test_commands(folder):
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    write(folder / "bin/speak", "#!/usr/bin/env python3\nimport onnxruntime\nprint(onnxruntime.__name__)")
    write(folder / "bin/shell", "#!/bin/sh\necho no")
    (folder / "speak").mkdir()
    assert run("speak", PATH=path).stdout == "armkernels.compat.onnxruntime\n"
    for arguments, problem in [
        (["shell"], "is not a Python script"),
        (["absent.py"], "'absent.py' is neither a Python script nor a command"),
        (["--threads", "0", "speak"], "number of threads"),
        ([], "name a script"),
    ]:
        process = run(*arguments, PATH=path)
        assert process.returncode == 2 and problem in process.stderr and "Traceback" not in process.stderr


def test_children_inherit_the_engine_and_the_settings(folder):
    write(folder / "app.py", CHILDREN)
    methods = ["spawn"] if EMULATED else ["fork", "spawn", "forkserver"]
    process = run("--precision", "float16", "--threads", "3", "app.py", *methods)
    threads = 3 if ak.info().openmp else 1
    line = f"armkernels.compat.onnxruntime {{'precision': 'float16', 'threads': 3}} {threads}"
    assert process.stdout.splitlines() == [line] * (len(methods) + 1) + ["True False"], process.stderr
