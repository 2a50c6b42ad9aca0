"""examples/speak.py, with a voice whose sound is its phonemes' numbers, and a stand-in for eSpeak NG."""

import json
import runpy
import sys
import wave

import numpy as np
import pytest
from support import ROOT

pytestmark = pytest.mark.peers

SYMBOLS = "_^$ ,?.35abc\u0327"
VOICE = """<ir_version: 8, opset_import: ["": 17]>
voice (int64[1, N] input, int64[1] input_lengths, float[3] scales) => (float[1, N] output) {
    output = Cast<to = 1>(input)
}"""


@pytest.fixture
def speak(tmp_path, monkeypatch):
    import onnx.parser

    onnx.save(onnx.parser.parse_model(VOICE), tmp_path / "voice.onnx")
    settings = {
        "audio": {"sample_rate": 16000},
        "espeak": {"voice": "en"},
        "inference": {"noise_scale": 0.6, "length_scale": 1, "noise_w": 0.8},
        "num_speakers": 1,
        "phoneme_id_map": {symbol: [i] for i, symbol in enumerate(SYMBOLS)},
    }
    (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
    (tmp_path / "espeak-ng").write_text("#!/bin/sh\nexec /bin/cat\n")
    (tmp_path / "espeak-ng").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run(text, voice="voice.onnx"):
        monkeypatch.setattr(sys, "argv", ["speak.py", text, "--voice", voice])
        runpy.run_path(str(ROOT / "examples/speak.py"), run_name="__main__")

    return run


def test_a_sentence(speak):
    speak("a(fr)b,\n 3.5 z\xe7?")
    with wave.open("speech.wav") as file:
        assert file.getparams()[:3] == (1, 2, 16000)
        sound = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    heard = [SYMBOLS[round(x / 32767 * (len(SYMBOLS) - 1))] for x in sound.tolist()]
    assert "".join(heard) == "_".join("^ab, 3.5 c\u0327?$")


def test_mistakes(speak, tmp_path, capsys):
    def refusal(*arguments):
        with pytest.raises(SystemExit):
            speak(*arguments)
        return capsys.readouterr().err

    assert "nothing to say" in refusal(" ")
    assert "missing.onnx.json" in refusal("a", "missing.onnx")
    (tmp_path / "espeak-ng").unlink()
    assert "apt install espeak-ng" in refusal("a")
