"""Silero's voice detector, fed its own state for hours of sound, keeps its memory flat."""

import sys
import zipfile

import numpy as np
import onnx
import pytest
from graphs import runtime_outputs
from support import ROOT, run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

WHEEL = ROOT / "build/silero_vad-6.3-py3-none-any.whl"  # `make test-onnx` fetches it
SCRIPT = """
    import numpy as np
    import armkernels as ak
    from support import noise, status_bytes

    network = ak.load("{folder}/silero.onnx")
    sound = noise(16_000) * np.sin(np.arange(16_000) / 900, dtype="f")
    after, rate = np.zeros((2, 1, 128), np.float32), np.array(16_000)
    for i in range(1, {count} + 1):
        chunk, before = sound[None, i * 512 % 15_001 :][:, :576], after
        speech, after = network(chunk, before, rate)
        if i % ({count} // 10) == 0:
            print(status_bytes("VmRSS"))
    np.savez("{folder}/last.npz", chunk, before, rate, speech, after)
"""


@pytest.mark.parametrize("count", [20_000, pytest.param(1_000_000, marks=pytest.mark.large)])
def test_memory_stays_flat(count, tmp_path):
    with zipfile.ZipFile(WHEEL) as wheel:
        (tmp_path / "silero.onnx").write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    resident = list(map(int, run_script(SCRIPT.format(folder=tmp_path, count=count))))
    print("Resident bytes after each tenth:", resident)
    assert max(resident) - resident[0] < 128 << 10
    with np.load(tmp_path / "last.npz") as last:
        *inputs, speech, state = last.values()
    for ours, theirs in zip(
        (speech, state), runtime_outputs(onnx.load(tmp_path / "silero.onnx"), *inputs), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
