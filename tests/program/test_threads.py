"""The package's own threads, and callers' threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from calls import CONVOLUTIONS, FUNCTIONS, KERNELS, in_both_layouts
from support import EMULATED, assert_same_bits, bits

import armkernels as ak

native = pytest.mark.native


def assert_threads_change_nothing(call, set_threads):
    set_threads(1)
    expected = call.run()
    for threads in (3,) if EMULATED else (2, 5):
        set_threads(threads)
        out = bits(*expected.shape, dtype=expected.dtype)  # shows any part that no thread wrote
        call.but(out=out).run()
        if call.name == "conv2d":
            assert_same_bits(out, expected)
        else:
            call.check(out, expected)


@native
@pytest.mark.parametrize("kernel", KERNELS)
def test_large_images_on_any_number_of_threads(kernel, set_threads):
    for call in in_both_layouts(KERNELS[kernel], (2, 21, 75, 83)):
        assert_threads_change_nothing(call, set_threads)


@native
@pytest.mark.parametrize("kernel", CONVOLUTIONS)
@pytest.mark.parametrize("shape", [(1, 200, 7, 7), (1, 96, 28, 28)], ids=str)
def test_deep_layers_on_any_number_of_threads(layout, kernel, shape, set_threads):
    assert_threads_change_nothing(CONVOLUTIONS[kernel](layout, shape), set_threads)


@pytest.mark.quick
@pytest.mark.parametrize("kernel", KERNELS)
def test_little_work_on_many_threads(kernel, eager_threads):
    for call in in_both_layouts(KERNELS[kernel], (2, 9, 5, 13)):
        assert_threads_change_nothing(call, eager_threads)


@pytest.mark.parametrize("kernel", ["winograd-4-3", "direct", "depthwise-3", "transposed", "linear"])
def test_threads_share_a_layer_from_its_first_call(layout, kernel):
    calls = [
        KERNELS[kernel](layout, (1, 12, 3 + 5 * i, 12)).but(residual=None)
        for i in range(4 if EMULATED else 8)
    ]
    if kernel == "winograd-4-3":
        calls[0] = calls[0].but(algorithm="auto")  # so that the sizes pack different forms of the weights
    layer = calls[0].layer()
    expected = [layer(call["x"]) for call in calls]
    barrier = threading.Barrier(len(calls))

    def work(shared, call):
        barrier.wait()
        return [shared(call["x"]) for _ in range(3)]

    with ThreadPoolExecutor(len(calls)) as pool:
        for _ in range(1 if EMULATED else 5):
            results = pool.map(work, [calls[0].layer()] * len(calls), calls)
            for repeats, alone in zip(results, expected, strict=True):
                for y in repeats:
                    assert_same_bits(y, alone)


@native
@pytest.mark.parametrize("function", FUNCTIONS)
def test_python_runs_while_a_kernel_does(function, set_threads):
    """With the GIL held, no other thread could ever see `out` half written."""
    set_threads(1)
    call = FUNCTIONS[function](
        "NCHW", (1, 300, 1, 700) if function == "transform-filter" else (8, 16, 96, 96)
    )
    shape, untouched = call.run().shape, 0x7FABCDEF

    def seen_half_written():
        out = np.full(shape, untouched, np.uint32)
        words = memoryview(out.ravel())
        worker = threading.Thread(target=call.but(out=out.view(np.float32)).run)
        worker.start()
        seen = False
        while worker.is_alive():
            sample = words[:: len(words) // 16].tolist()  # one step, under the GIL
            seen |= 0 < sample.count(untouched) < len(sample)
            time.sleep(0)
        return seen

    assert any(seen_half_written() for _ in range(2000))


def test_the_thread_count_holds_for_the_whole_process(set_threads):
    set_threads(np.int64(3))
    expected = 3 if ak.info().openmp else 1
    with ThreadPoolExecutor(1) as pool:
        assert (
            pool.submit(ak.get_num_threads).result() == ak.get_num_threads() == ak.info().threads == expected
        )


@pytest.mark.parametrize(
    ("count", "exception"),
    [*((n, ValueError) for n in (0, -1, 1025, 10**6, 2**64)), (2.0, TypeError), (None, TypeError)],
)
def test_a_bad_thread_count_is_refused(count, exception):
    before = ak.get_num_threads()
    with pytest.raises(exception, match=r"\bn\b|thread"):
        ak.set_num_threads(count)
    assert ak.get_num_threads() == before
