"""A case's files in the cache: each library's model, and a sample with its right answers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.harness.folders import CACHE
from bench.workloads.graphs import Array

PRECISIONS = ["float32", "float16", "int8"]

Tensors = dict[str, Array]


@dataclass(frozen=True)
class Model:
    case: str
    precision: str = "float32"

    def path(self, suffix: str) -> Path:
        return CACHE / "models" / self.precision / f"{self.case}.{suffix}"

    @cached_property
    def inputs(self) -> Tensors:
        return self._sample("input:")

    @cached_property
    def answers(self) -> Tensors:
        return self._sample("answer:")

    def _sample(self, prefix: str) -> Tensors:
        with np.load(self.path("npz")) as arrays:
            return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def save_sample(path: Path, inputs: Tensors, answers: Tensors) -> None:
    arrays = {f"input:{name}": x for name, x in inputs.items()}
    arrays |= {f"answer:{name}": y for name, y in answers.items()}
    np.savez(path, **arrays)  # type: ignore[arg-type]  # the stubs allow for a key named allow_pickle
