"""`python -m armkernels quantize`: an int8 model that follows its original."""

import itertools
import math
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import armkernels as ak

from .._model.model import printable, quoted
from . import runtime
from .errors import Reference, percent, table, worst
from .roundings import Roundings
from .samples import Tensors, read_samples, results
from .search import sparing

_AIM, _TOLERANCE = 0.05, 0.15  # errors
_PRICE = 0.2  # of floats: a point of error is worth 5% of the work
_LEAST_SHARE = 0.1  # with less of the work in integers, nothing is gained
_NEW_SHARE, _NEW_SQUARES = 0.02, 0.2  # the whole is tried again once its share or squared error falls so much
_JUDGED_SAMPLES, _TRIAL_SAMPLES = 32, 8  # at most
_TRIAL_WORK = 4e9  # products; a large model's trials take fewer samples
_FEW_SAMPLES = 16
_REWRITES = 4  # at most


class _Choice(NamedTuple):
    nodes: list[str]  # in integers
    share: float  # of the layers' work
    error: float  # in a trial

    def __str__(self) -> str:
        return f"{percent(self.error)} error with {self.share:.0%} of the work in int8"


def quantize(source: str, target: str, files: Sequence[str], percentage: float | None = None) -> None:
    tolerance = None if percentage is None else percentage / 100
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise ValueError(f"--tolerance must be a positive percentage, got {percentage}")
    if not Path(target).parent.is_dir() or Path(target).is_dir():
        raise ValueError(f"{target} must be a file in a folder that exists")
    if Path(target).exists() and Path(target).samefile(source):
        raise ValueError(f"{target} is the model itself; give the int8 one another name")
    network = ak.load(source)
    with open(source, "rb") as file:
        if file.read(8)[4:] == b"TFL3":
            raise ValueError(f"{source} is a TFLite model, and only ONNX ones can be quantised")
    if any("Quantize" in node.operator or "QLinear" in node.operator for node in network._model.nodes):
        raise ValueError(f"{source} is quantised already")
    samples = read_samples(files, network.inputs)
    if len(samples) < _FEW_SAMPLES:
        _progress(f"Only {len(samples)} sample(s): other inputs may fare much worse than is measured here.")
    # Files often come sorted by scene, and the first few must stand for all.
    samples = [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]
    with tempfile.TemporaryDirectory() as folder, runtime.refusals():
        model = _Quantiser(source, samples, Path(folder)).run(tolerance or _AIM, tolerance or _TOLERANCE)
    Path(target).write_bytes(model.SerializeToString())
    print(f"Saved {target}.")


def _progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _best(choices: Iterator[_Choice], aim: float, tolerance: float) -> _Choice | None:
    """The best trade of error for time within the tolerance. The search ends once it reaches the aim."""
    best, least = None, math.inf
    for choice in choices:
        cost = _PRICE * (1 - choice.share)
        if choice.error <= tolerance and choice.error + cost < least:
            best, least = choice, choice.error + cost
        if choice.error <= aim or aim + cost >= least:
            break
    return best


class _Quantiser:
    def __init__(self, source: str, samples: list[Tensors], folder: Path) -> None:
        self.folder, self.samples = folder, samples[:_JUDGED_SAMPLES]
        _progress(f"Finding each tensor's range in {len(samples)} sample(s).")
        self.model = runtime.simplified(source, folder)
        runs = runtime.every_tensor(self.model, samples)
        first = next(runs)
        self.roundings = Roundings(self.model.graph, set(first))
        if not self.roundings.layers:
            raise ValueError(f"{source} has no float32 convolution or product with weights to quantise")
        self.work = self.roundings.work({name: x.size for name, x in first.items()})
        self.ranges = runtime.ranges(self.roundings, itertools.chain([first], runs))
        self.unbounded = {name for name, ends in self.ranges.items() if not np.isfinite(ends).all()}
        self.few = min(max(round(_TRIAL_WORK / sum(self.work.values())), 2), _TRIAL_SAMPLES)
        self.reference = Reference(self.roundings.judged, self.trial((), len(self.samples)))

    def trial(self, made: Collection[str], count: int) -> Any:
        return runtime.trial(self.model, self.roundings, set(made), self.ranges, self.samples[:count])

    def harm(self, made: Collection[str]) -> float:
        return worst(self.reference.errors(self.trial(made, self.few)))

    def share(self, nodes: list[str]) -> float:
        return sum(self.work.get(name, 0) for name in nodes) / sum(self.work.values())

    def choices(self) -> Iterator[_Choice]:
        last, squares = None, 0.0
        for nodes, avoided in sparing(self.roundings, self.work, self.harm, self.unbounded):
            share, squares = self.share(nodes), squares + avoided**2
            if share < _LEAST_SHARE:
                return
            if not last or last.share - share >= _NEW_SHARE or squares >= _NEW_SQUARES * last.error**2:
                last, squares = _Choice(nodes, share, self.harm(self.roundings.made_by(nodes))), 0.0
                _progress(f"  {last}")
                yield last

    def run(self, aim: float, tolerance: float) -> Any:
        """Trials of a few samples pick the nodes. The rewritten model must then pass in armkernels."""
        _progress("Looking for what must stay in floating point.")
        choices, excess, checked = self.choices(), 1.0, []
        for _ in range(_REWRITES):
            choices, again = itertools.tee(choices)
            if not (choice := _best(again, aim / excess, tolerance / excess)):
                break
            _progress(f"Rewriting the model with {choice.share:.0%} in int8, and checking it.")
            model = runtime.rewritten(
                self.model, self.roundings, choice.nodes, self.ranges, self.samples[0], self.folder
            )
            network = ak.load(model, outputs=self.roundings.judged)
            errors = self.reference.errors([results(network, sample) for sample in self.samples])
            if worst(errors) <= tolerance:
                print("\n".join([*self.report(choice.nodes), "", table(errors)]))
                return model
            checked.append(choice._replace(error=worst(errors)))
            _progress(f"  {checked[-1]}")
            excess = worst(errors) / max(choice.error, sys.float_info.epsilon)
        nearest = min(checked or choices, key=lambda choice: choice.error, default="nothing in int8")
        raise ValueError(
            f"int8 can't come within {percent(tolerance)} of this model, so nothing was saved. The nearest "
            f"was {nearest}. Check that the samples are prepared as real inputs are, or raise --tolerance"
        )

    def report(self, nodes: list[str]) -> Iterator[str]:
        layers, judged = self.roundings.layers, self.roundings.judged
        left = [name for name in layers if name not in nodes]
        yield (
            f"{len(layers) - len(left)} of {len(layers)} layers are in int8, with {self.share(nodes):.0%} of "
            f"their work. Left in floating point: {'' if left else 'no layer'}".rstrip()
        )
        yield from (f"  {printable(name)} ({layers[name].op_type})" for name in left)
        if inner := [name for name in judged if name not in {each.name for each in self.model.graph.output}]:
            names = ", ".join(map(quoted, inner))
            yield f"The model sorts or picks its results, so it is judged before that, at {names}."
