"""`python -m armkernels compare`: how two models' results differ, and where that begins."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import armkernels as ak

from .._model.model import Model, printable, quoted, reads
from .errors import Part, Reference, error, percent, table, worst
from .samples import Tensors, read_samples, results

_LEVELS = 1e-4, 1e-2, 1e-1  # of error. The lowest is above float32's own rounding


def compare(first: str, second: str, files: Sequence[str], precision: str = "float32") -> None:
    a, b = ak.load(first), ak.load(second, precision=precision)
    if (len(a.inputs), len(a.outputs)) != (len(b.inputs), len(b.outputs)):
        raise ValueError(f"the models must have the same inputs and outputs, got {a} and {b}")
    if b.precision != precision:
        print(f"This CPU has no {precision}, so both models run in float32.")
    samples = read_samples(files, a.inputs)
    names = [info.name for info in a.outputs]
    order = _matching(a.outputs, b.outputs)
    inputs = [a.inputs[i].name for i in _matching(b.inputs, a.inputs)]
    reordered = [{name: sample[name] for name in inputs} for sample in samples]
    wanted = [results(a, sample) for sample in samples]
    got = [[found[i] for i in order] for found in (results(b, sample) for sample in reordered)]
    errors = Reference(names, wanted).errors(got)
    print(table(errors))
    for i, name in enumerate(names):
        for ours, theirs in zip(got, wanted, strict=True):
            if ours[i].shape != theirs[i].shape:
                print(f"{quoted(name)} has the shapes {theirs[i].shape} and {ours[i].shape}.")
                break
    if worst(errors) < _LEVELS[0]:
        print("The models agree.")
        return

    shared = _shared_tensors(a._model, b._model)
    if not shared:
        print("The models name no inner tensor alike, so where they part is unknown.")
        return
    index = max(range(len(samples)), key=lambda i: worst(Reference(names, [wanted[i]]).errors([got[i]])))
    print(f"\nIn sample {index + 1} of {len(samples)}, where they differ most:", flush=True)
    inner = (
        ak.load(first, outputs=list(shared)),
        ak.load(second, precision=precision, outputs=[*shared.values()]),
    )
    _print_partings(a._model, *inner, samples[index], reordered[index])


def _matching(wanted: Sequence[Any], among: Sequence[Any]) -> list[int]:
    """Tensors pair off by name if they can, and else in order."""
    names = [info.name for info in among]
    if sorted(names) != sorted(info.name for info in wanted):
        return list(range(len(names)))
    return [names.index(info.name) for info in wanted]


def _as_read(model: Model) -> dict[str, str]:
    """For each result, the tensor that later nodes see: itself, or what a quantise pair makes of it."""
    readers = Counter(name for node in model.nodes for name in reads(node))
    quantised, restored = (
        {node.inputs[0]: node.outputs[0] for node in model.nodes if node.operator == operator}
        for operator in ("QuantizeLinear", "DequantizeLinear")
    )
    return {
        name: restored.get(quantised.get(name, ""), name) if readers[name] == 1 else name
        for node in model.nodes
        for name in filter(None, node.outputs)
    }


def _shared_tensors(a: Model, b: Model) -> dict[str, str]:
    ours, theirs = _as_read(a), _as_read(b)
    return {ours[name]: theirs[name] for name in ours if name in theirs}


def _print_partings(model: Model, a: Any, b: Any, a_sample: Tensors, b_sample: Tensors) -> None:
    makers = {name: node for node in model.nodes for name in node.outputs}
    levels = list(_LEVELS)
    for info, wanted, got in zip(a.outputs, results(a, a_sample), results(b, b_sample), strict=True):
        if levels and (found := error([got], [wanted], Part()).relative) >= levels[0]:
            passed = [level for level in levels if found >= level]
            levels, node = levels[len(passed) :], makers[info.name]
            print(
                f"  the error first passes {percent(passed[-1])} at {printable(node.name or info.name)} "
                f"({printable(node.operator)}), where it is {percent(found)}"
            )
    if len(levels) == len(_LEVELS):
        print(f"  no tensor that both name differs by {percent(levels[0])} as a whole")
