"""A damaged model either runs or is clearly refused. ARMKERNELS_FUZZ_SECONDS keeps it going."""

import itertools
import os
import random
import time

import numpy as np
import pytest
from graphs import small_detector
from onnx import ModelProto, helper, numpy_helper

import armkernels as ak
from armkernels._model.operators import TABLE

SECONDS = float(os.environ.get("ARMKERNELS_FUZZ_SECONDS", "0"))
NUMBERS = [-(2**63), -(2**40), -5, -2, -1, 0, 0, 1, 1, 2, 2, 3, 4, 7, 2**31, 2**40, 2**63 - 1]


def change_bytes(proto, rng):
    data = bytearray(proto.SerializeToString())
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 2, 127, 255, rng.randrange(256)])
    return bytes(data)


def change_graph(proto, rng):
    graph = proto.graph
    names = ["", "x", *(w.name for w in graph.initializer), *(n.output[0] for n in graph.node)]
    for _ in range(rng.randint(1, 2)):
        node, weight = rng.choice(graph.node), rng.choice(graph.initializer)
        match rng.randrange(6):
            case 0 | 1:
                replace_operator(node, names, rng)
            case 2:
                node.input.append(rng.choice(names))
                node.input[rng.randrange(len(node.input))] = node.input[-1]
                del node.input[-rng.randint(1, 2) :]
            case 3:
                add_attribute(node, rng)
            case 4:
                values = numpy_helper.to_array(weight).copy()
                values.flat[rng.randrange(values.size)] = np.array(rng.choice(NUMBERS)).astype(values.dtype)
                weight.CopyFrom(numpy_helper.from_array(values, weight.name))
            case 5:
                values = numpy_helper.to_array(weight).astype(rng.choice(["f2", "f8", "i8", "u1", "?"]))
                weight.CopyFrom(numpy_helper.from_array(rng.choice([values, values[None]]), weight.name))
        if rng.random() < 0.5:  # or else a later node would usually object first
            del graph.output[:]
            graph.output.add(name=node.output[0])
    return proto


def replace_operator(node, names, rng):
    node.op_type = rng.choice([name for name in TABLE if "." not in name])
    operator, earlier = TABLE[node.op_type][-1], names[1 : names.index(node.output[0])]
    count = rng.randint(sum(p.default is p.empty for p in operator.inputs), len(operator.inputs))
    node.input[:] = [*node.input[:1], *rng.choices(earlier, k=count)][:count]
    del node.attribute[:]
    for _ in range(rng.randrange(3)):
        add_attribute(node, rng)


def add_attribute(node, rng):
    if attributes := TABLE[node.op_type][-1].attributes:
        name, number = rng.choice(list(attributes)), rng.choice(NUMBERS)
        is_list = "tuple" in str(attributes[name].annotation)
        value = [number, *rng.choices([1, 2], k=rng.choice([1, 3]))] if is_list else number
        node.attribute.append(helper.make_attribute(name, value))


@pytest.mark.filterwarnings("error", "ignore:Unexpected end-group tag")
@pytest.mark.parametrize("change", [change_bytes, change_graph])
def test_mutations(change):
    original, ran, refused = small_detector().SerializeToString(), 0, 0
    first, deadline = random.randrange(2**32) if SECONDS else 0, time.monotonic() + SECONDS / 2
    for seed in itertools.count(first):
        if seed >= first + 500 and time.monotonic() > deadline:
            break
        with np.errstate(all="ignore"):
            source = change(ModelProto.FromString(original), random.Random(seed))
        try:
            network = ak.load(source)
            shapes = [[min(size or 2, 9) for size in info.shape or ()] for info in network.inputs]
            network(*(np.ones(shape, info.dtype) for shape, info in zip(shapes, network.inputs, strict=True)))
            ran += 1
        except (ValueError, MemoryError) as error:
            assert str(error).replace("\n", "").isprintable(), f"seed {seed}"
            refused += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    print(f"{ran} ran and {refused} were refused, from seed {first}")
    assert min(ran, refused) > 25
