"""Other users of OpenMP in the process: their limits, and their older runtimes."""

import os
from pathlib import Path

import pytest
from support import run_script

import armkernels as ak

pytestmark = [pytest.mark.native, pytest.mark.skipif(not ak.info().openmp, reason="built without OpenMP")]
OLD_LIBGOMP = os.environ.get("ARMKERNELS_TEST_OLD_LIBGOMP")


@pytest.mark.parametrize("default", [1, 2])
def test_a_limit_equal_to_omp_num_threads_is_obeyed(default):
    code = f"""
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_limits
        import armkernels as ak
        ak.set_num_threads(4)
        with threadpool_limits({default}):
            print(ak.get_num_threads(), ThreadPoolExecutor(1).submit(ak.get_num_threads).result())
        print(ak.get_num_threads())
    """
    assert run_script(code, OMP_NUM_THREADS=default) == [str(default), "4", "4"]


def test_set_num_threads_overrules_an_earlier_limit_and_leaves_it_to_others():
    code = """
        from threadpoolctl import threadpool_info, threadpool_limits
        import armkernels as ak
        threadpool_limits(1)
        for count in (2, 3):
            ak.set_num_threads(count)
            print(ak.get_num_threads(), *{pool["num_threads"] for pool in threadpool_info()})
    """
    assert run_script(code, OMP_NUM_THREADS=4) == ["2", "1", "3", "1"]


@pytest.mark.peers
@pytest.mark.parametrize(("order", "default"), [("torch, armkernels", 1), ("armkernels, torch", 2)])
def test_pytorch_and_armkernels_each_keep_their_count(order, default):
    code = f"""
        import {order}
        torch.set_num_threads(1)
        armkernels.set_num_threads(2)
        print(armkernels.get_num_threads(), torch.get_num_threads())
    """
    assert run_script(code, OMP_NUM_THREADS=default) == ["2", "1"]


@pytest.mark.skipif(not OLD_LIBGOMP, reason="`make test-old-libgomp` supplies the library")
@pytest.mark.parametrize("name", ["libgomp.so.1", "libgomX.so.1"], ids=["in place of ours", "beside ours"])
def test_fork_with_an_older_libgomp_loaded_first(name, tmp_path):
    # Wheels bundle libgomp under other names. Loaded globally, it still takes over the symbols that it has.
    library = tmp_path / name
    library.write_bytes(Path(OLD_LIBGOMP).read_bytes().replace(b"libgomp.so.1", name.encode()))
    code = f"""
        import ctypes, os, signal
        assert not hasattr(ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL), "omp_pause_resource_all")
        import armkernels as ak
        from calls import conv
        ak.set_num_threads(3)
        call = conv("NHWC", (1, 16, 48, 48), 32, 3, algorithm="direct")
        call.check()
        assert len(os.listdir("/proc/self/task")) >= 3
        if os.fork() == 0:
            signal.alarm(30)  # a hung child must not outlive the test
            call.check()
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_script(code, OPENBLAS_NUM_THREADS=1) == ["0"]
