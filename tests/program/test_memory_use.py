"""Memory stays flat, and running out of it is an exception. Each test has a process of its own."""

import sys
import textwrap

import pytest
from support import SANITIZED, run_script

pytestmark = [
    pytest.mark.native,
    pytest.mark.usefixtures("best_back_end_only"),
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.skipif(SANITIZED, reason="ASan keeps freed memory, and reserves terabytes of addresses"),
]

PRELUDE = """
import threading
import numpy as np
import armkernels as ak
from calls import FUNCTIONS, KERNELS, conv, conv_transpose, linear
from support import assert_same_bits, noise, status_bytes
ak.set_num_threads(2)
"""


def growth(setup, step, count):
    """Return how many bytes stay resident after `count` runs of `step`, beyond a tenth as many to warm up."""
    code = f"""
def repeat(numbers):
    for i in numbers:
        {step}
    return status_bytes("VmRSS")
before = repeat(range({count // 10}))
print(repeat(range({count // 10}, {count // 10 + count})) - before)
"""
    return int(run_script(PRELUDE + textwrap.dedent(setup) + code)[0])


def test_100_000_calls():
    setup = """
        from calls import LAYERS
        calls = [build("NHWC", (1, 4, 4, 4)) for build in FUNCTIONS.values()]
        calls = [(call, call.layer() if call.name in LAYERS else None) for call in calls]
    """
    assert growth(setup, "call, layer = calls[i % len(calls)]; call.run(layer)", 100_000) < 256 << 10


def test_thousands_of_image_sizes():
    setup = """
        layers = [build("NCHW", (1, 8, 1, 1), 8, 3, padding=1).layer() for build in (conv, conv_transpose)]
        layers.append(lambda x: ak.resize2d(x, 9, mode="bilinear"))
        x = noise(8, 60, 60)
        sizes = np.random.default_rng(0).permutation(list(np.ndindex(60, 60))) + 1
    """
    step = "[layer(x[:, : sizes[i, 0], : sizes[i, 1]]) for layer in layers]"
    assert growth(setup, step, 2000) < 2 << 20


NETWORK = """
    layers = [conv("NCHW", (1, c, 1, 1), 8, k, padding="same").layer() for c, k in ((3, 3), (8, 1), (8, 3))]
    network = ak.compile(lambda x: np.sin(layers[2](layers[1](layers[0](ak.from_image(x)))).mean((2, 3))))
    frame = np.zeros((60, 60, 3), np.uint8)
    sizes = np.random.default_rng(0).permutation(list(np.ndindex(60, 60))) + 1
"""


def test_100_000_frames_through_a_network():
    assert growth(NETWORK, "network(frame[:4])", 100_000) < 256 << 10


def test_2000_sizes_through_a_network():
    assert growth(NETWORK, "network(frame[: sizes[i, 0], : sizes[i, 1]])", 2000) < 2 << 20


def test_thousands_of_short_lived_threads():
    setup = """
        call = conv("NHWC", (1, 16, 32, 32), 32, 3, algorithm="winograd4")
        layer = call.layer()
    """
    step = "thread = threading.Thread(target=call.run, args=[layer]); thread.start(); thread.join()"
    assert growth(setup, step, 2000) < 2 << 20


def test_short_lived_layers():
    setup = """
        names = ["winograd-4-3", "direct", "transposed", "linear"]
        calls = [KERNELS[name]("NHWC", (1, 16, 4, 4)) for name in names]
    """
    assert growth(setup, "calls[i % 4].run()", 1000) < 1 << 20


@pytest.mark.parametrize(
    "call",
    [
        'conv("NCHW", (1, 128, 40, 40), 128, 3, algorithm="winograd6")',
        'conv("NHWC", (1, 128, 40, 40), 128, 3, stride=2)',
        'conv_transpose("NCHW", (1, 128, 20, 20), 128, 4, stride=2)',
        "linear((600, 512), 512)",
    ],
    ids=["winograd", "direct", "transposed", "linear"],
)
def test_a_layer_survives_running_out_of_memory(call):
    """Raise the cap step by step, so that each allocation in turn is the one to fail."""
    code = f"""
import resource
conv("NHWC", (1, 64, 64, 64), 64, 3).run()  # starts the threads: libgomp would exit if it could not
call = {call}
layer, limits = call.layer(), resource.getrlimit(resource.RLIMIT_AS)
for room in range(64 << 10, 64 << 20, 64 << 10):
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + room, limits[1]))
    try:
        y = call.run(layer)
        break
    except MemoryError:
        print("refused")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
assert_same_bits(call.run(layer), call.check(y))
"""
    # These keep glibc from serving the requests out of address space that it already holds.
    assert "refused" in run_script(PRELUDE + code, MALLOC_ARENA_MAX=1, MALLOC_MMAP_THRESHOLD_=32768)


def test_absurd_sizes_are_refused_without_allocating():
    code = """
import resource
x = noise(1, 1, 4, 4)
resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + (8 << 20),) * 2)
for attempt in [
    lambda: ak.pad2d(x, 10**9, mode="reflect"),
    lambda: ak.conv2d(x, x, padding=2**64),
    lambda: ak.ConvTranspose2d(x, stride=10**6),
    lambda: ak.max_pool2d(x, 10**9),
    lambda: ak.set_num_threads(10**6),
]:
    try:
        attempt()
    except ValueError:
        print("refused")
"""
    assert run_script(PRELUDE + code) == ["refused"] * 5
