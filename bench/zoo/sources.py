"""The ways to get a model file. Each `fetch` gives its path in a cache, and downloads only the first time."""

import hashlib
import sys
import urllib.request
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bench.harness.folders import cached
from bench.harness.process import Failure, output_of, say
from bench.harness.target import Target

_EXPORTERS = ["timm==1.0.32", "ultralytics==8.4.190", "pillow", "psutil", "onnxslim==0.1.99", "colorama"]


class Wheel(NamedTuple):
    package: str
    version: str
    path: str

    def fetch(self) -> Path:
        return _unpacked(f"{self.package}-{self.version}", f"{self.package}=={self.version}") / self.path


class Hub(NamedTuple):
    repository: str
    path: str

    def fetch(self) -> Path:
        return Path(import_module("huggingface_hub").hf_hub_download(self.repository, self.path))


class Coral(NamedTuple):
    path: str
    sha256: str  # its first digits

    def fetch(self) -> Path:
        name, url = Path(self.path).name, f"https://github.com/google-coral/test_data/raw/master/{self.path}"

        def download(folder: Path) -> None:
            say(f"fetching {url}")
            with urllib.request.urlopen(url, timeout=60) as response:
                data = response.read()
            if not hashlib.sha256(data).hexdigest().startswith(self.sha256):
                raise Failure(f"{url} has changed, so its kept results would not apply")
            folder.mkdir()
            (folder / name).write_bytes(data)

        return cached(f"coral-{self.sha256}", download) / name


class Exported(NamedTuple):
    """The real architecture through its own exporter, with random weights. It needs PyTorch."""

    tool: str
    name: str
    side: int

    def fetch(self) -> Path:
        def export(folder: Path) -> None:
            tools = _unpacked("exporters", *_EXPORTERS)
            folder.mkdir()
            Target().run(f"exporting {self.name}", "-m", "bench.zoo.export", *self, folder, wheels=[tools])

        return cached(f"{self.name}-{self.side}", export) / f"{self.name}.onnx"


Source = Wheel | Hub | Coral | Exported


def _unpacked(name: str, *requirements: str) -> Path:
    def install(folder: Path) -> None:
        say(f"fetching {name}")
        options = "--no-deps", "--no-compile", f"--target={folder}"
        output_of(sys.executable, "-m", "pip", "install", *options, *requirements)

    return cached(name, install)
