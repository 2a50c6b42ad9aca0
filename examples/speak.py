"""Speak a sentence to a WAV file, with a Piper voice.

    sudo apt install espeak-ng
    pip install huggingface_hub
    python speak.py "Hello from a small computer." [--voice FILE] [--output FILE]

eSpeak NG spells the text in phonemes, and the voice turns those into sound.
"""

import argparse
import json
import re
import shutil
import subprocess
import time
import unicodedata
import wave
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import armkernels as ak

VOICES, DEFAULT_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
START, GAP, END = "^", "_", "$"


def download_voice() -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(VOICES, f"{DEFAULT_VOICE}.json")
    return Path(hf_hub_download(VOICES, DEFAULT_VOICE))


def phonemes(text: str, language: str) -> str:
    """eSpeak drops punctuation, which gives the voice its pauses. So it gets a clause at a time."""
    if not shutil.which("espeak-ng"):
        raise OSError("espeak-ng is not installed: sudo apt install espeak-ng")
    clauses = []
    for clause, mark in re.findall(r"(.+?)(?:([,.:;!?])(?:\s+|$)|$)", " ".join(text.split())):
        command = ["espeak-ng", "-q", "--ipa", "-v", language]
        spelt = subprocess.run(command, input=clause, stdout=subprocess.PIPE, encoding="utf-8", check=True)
        words = re.sub(r"\([\w-]+\)", "", spelt.stdout).split()  # less its notes of a change of language
        clauses += [" ".join(words) + mark] if words else []
    if not clauses:
        raise ValueError(f"there is nothing to say in {text!r}")
    return unicodedata.normalize("NFD", " ".join(clauses))


def speak(net: Any, settings: dict[str, Any], text: str) -> NDArray[np.int16]:
    numbers = settings["phoneme_id_map"]
    known = [each for each in phonemes(text, settings["espeak"]["voice"]) if each in numbers]
    ids = [number for each in GAP.join([START, *known, END]) for number in numbers[each]]
    scales = [settings["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    speaker = {"sid": np.zeros(1, np.int64)} if settings["num_speakers"] > 1 else {}
    results = net(
        np.array([ids], np.int64), np.array([len(ids)], np.int64), np.array(scales, np.float32), **speaker
    )
    sound = (results[0] if isinstance(results, tuple) else results).ravel()
    return np.asarray(sound * (32767 / max(np.abs(sound).max(), 0.01)), "<i2")


def main() -> None:
    parser = argparse.ArgumentParser(description="Speak a sentence to a WAV file.")
    parser.add_argument("text")
    parser.add_argument(
        "--voice",
        type=Path,
        metavar="FILE",
        help="an .onnx file, beside its .onnx.json (default: download one)",
    )
    parser.add_argument(
        "--output", type=Path, default="speech.wav", metavar="FILE", help="default: %(default)s"
    )
    args = parser.parse_args()
    try:
        voice = args.voice or download_voice()
        settings = json.loads(Path(f"{voice}.json").read_text(encoding="utf-8"))
        net, rate, start = ak.load(voice), settings["audio"]["sample_rate"], time.perf_counter()
        sound = speak(net, settings, args.text)
        seconds = time.perf_counter() - start
        with args.output.open("wb") as stream, wave.open(stream, "wb") as file:
            file.setparams((1, sound.itemsize, rate, len(sound), "NONE", ""))
            file.writeframes(sound.tobytes())
    except KeyError as error:
        parser.error(f"{voice}.json is not a Piper voice's: it lacks {error}")
    except (ImportError, OSError, ValueError, subprocess.CalledProcessError) as error:
        parser.error(str(error))
    print(f"saved {args.output}: {len(sound) / rate:.1f} s of speech, made in {seconds:.1f} s")


if __name__ == "__main__":
    main()
