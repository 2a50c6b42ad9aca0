"""What the fuzzers of both readers share: a mutant is clearly refused, or gives its engines' answer."""

import itertools
import math
import pickle
import random
import warnings
from unittest import mock

import numpy as np
from fuzzing import fuzz
from kept_models import kept
from referee import opinion

import armkernels as ak
from armkernels._model.operators import control

INTEGERS = [
    -(2**63),
    -(2**40),
    -(2**31),
    -5,
    -2,
    -1,
    -1,
    0,
    0,
    1,
    1,
    2,
    2,
    3,
    4,
    7,
    2**31 - 1,
    2**40,
    2**63 - 1,
]
FLOATS = [-math.inf, -2.0, -0.5, 0.0, 1e-40, 0.25, 0.5, 1.0, 1.5, 3.0, 1e30, math.inf, math.nan]
MOST_TRIPS = 50
MOST_INPUT_ELEMENTS = 100_000


class Endless(Exception):
    """A mutant may well ask for a loop that never ends."""


def fuzz_reader(suffix, originals, change_structure, has_meaning, seeds):
    """`originals` are pairs of a model's bytes and its inputs. The kept models join them."""
    groups = kept(suffix)

    def case(seed):
        rng = random.Random(seed)
        data, arrays = rng.choice(originals)
        if groups and seed % 3:
            data, arrays = pickle.loads(rng.choice(rng.choice(groups)).read_bytes())
        with np.errstate(all="ignore"):
            mutant = rng.choice([change_bytes, *[change_structure] * 3])(data, rng)
        word = outcome(suffix, mutant, arrays, seed)
        if word == "outvoted":
            # Some originals differ on purpose, as where LiteRT rounds float activations to bytes.
            assert not has_meaning(data, mutant) or outcome(suffix, data, arrays, seed) != "right", word
        return word

    return fuzz(case, seeds)


def change_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 3, 9, 127, 128, 255, rng.randrange(256)])
    return bytes(data)


def other_number(number, rng):
    if isinstance(number, float):
        return rng.choice([*FLOATS, -number, 2 * number])
    return rng.choice([rng.choice(INTEGERS), number - 1, number + 1])


def outcome(suffix, data, arrays, seed):
    rng, trips, trip = np.random.default_rng(seed), itertools.count(), control._trip

    def counted_trip(*arguments):
        if next(trips) > MOST_TRIPS:
            raise Endless
        return trip(*arguments)

    calls, results = [], []
    try:
        with warnings.catch_warnings(), mock.patch.object(control, "_trip", counted_trip):
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "Unexpected end-group tag")
            network = ak.load(data)
            if any(math.prod(n or 1 for n in i.shape or ()) > MOST_INPUT_ELEMENTS for i in network.inputs):
                return "only loaded"
            for resized in False, True:
                examples = zip(network.inputs, itertools.chain(arrays, itertools.repeat(np.ones(2))))  # noqa: B905
                calls.append({info.name: fitted(x, info, resized, rng) for info, x in examples})
                ys = network(*calls[-1].values())
                results.append(ys if isinstance(ys, tuple) else [ys])
    except (ValueError, MemoryError) as error:
        assert str(error) and str(error).replace("\n", "").isprintable()
        if not results:
            return "refused"
    except Endless:
        return "endless"
    return verdict(suffix, data, calls[: len(results)], results, network.outputs)


def fitted(x, info, resized, rng):
    """The original's input, made to suit the mutant; if `resized`, with other free sizes."""
    shape = x.shape if info.shape is None else info.shape
    sizes = x.shape if x.ndim == len(shape) else [2] * len(shape)
    shape = [n or size + resized * int(rng.integers(2)) for n, size in zip(shape, sizes, strict=True)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.resize(x, shape).astype(info.dtype)


def verdict(suffix, data, calls, ours, infos):
    """No specification says what most damaged models mean, so only two engines that agree can outvote us."""
    if (first := opinion(suffix, 0, data, calls)) is None:
        return "ran alone"
    given = zip(infos, first[0], strict=False)
    if any(info.dtype is not None and info.dtype != np.asarray(y).dtype for info, y in given):
        return "ran alone"  # the engine overruled the file's type
    if agree(ours, first, infos):
        return "right"
    if (second := opinion(suffix, 1, data, calls)) is not None and agree(ours, second, infos):
        return "right"
    has_nans = any(
        np.any(y != y) for ys in first for y in ys
    )  # as from the root of Attention's negative scale
    return "outvoted" if second is not None and agree(first, second, infos) and not has_nans else "disputed"


def agree(calls, others, infos):
    return all(
        len(ys) == len(wanted) and all(map(is_close, ys, wanted, infos))
        for ys, wanted in zip(calls, others, strict=True)
    )


def is_close(y, wanted, info):
    """Floats match to a part of their range, bytes to a step, and other integers exactly."""
    if not all(isinstance(v, np.ndarray | np.generic) for v in (y, wanted)):
        return False
    if (y.shape, y.dtype) != (wanted.shape, wanted.dtype):
        return False
    if y.dtype.kind in "fc":
        part = 1e-2 if y.dtype == np.float16 else 1e-3
        most = part * max(float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0)), 1e-3)
    elif y.dtype in (np.int8, np.uint8) or info.quantization:
        y, most = y.astype(float), 1
    else:
        return np.array_equal(y, wanted)
    with np.errstate(all="ignore"):
        return np.allclose(y, wanted, rtol=0, atol=most, equal_nan=True)
