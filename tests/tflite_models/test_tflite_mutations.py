"""A damaged model is clearly refused, or gives what LiteRT does. `make fuzz` keeps it going."""

import numpy as np
from mutants import fuzz_reader, other_number
from test_tflite_files import counter, sparse_layer
from test_tflite_operators import chooser, repeater
from tflite_files import packed, schema


def fields(table):
    """Yield each table that holds numbers, with that field."""
    for name, value in vars(table).items():
        if isinstance(value, int | float | np.ndarray):
            yield table, name
        elif hasattr(value, "Pack") or isinstance(value, list):
            for item in value if isinstance(value, list) else [value]:
                yield from fields(item)


def change_tables(data, rng):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    for _ in range(rng.randint(1, 2)):
        graph = rng.choice(model.subgraphs)
        operators = graph.operators or [graph]
        options = [o.builtinOptions for o in graph.operators or () if o.builtinOptions]
        filled = [buffer for buffer in model.buffers if buffer.data is not None]
        root = rng.choice(
            rng.choice([[model], graph.tensors, operators, options, options, filled]) or [graph]
        )
        table, name = rng.choice([*fields(root)] or [(model, "version")])
        before = getattr(table, name)
        setattr(table, name, changed(before, name, rng))
        try:
            data = packed(model)
        except (TypeError, OverflowError):  # the field can't hold it
            setattr(table, name, before)
    return data


def changed(value, name, rng):
    if isinstance(value, bool):
        return not value
    if not isinstance(value, np.ndarray):
        return rng.randrange(160) if name == "builtinCode" else other_number(value, rng)
    if name == "data" and value.size % 4 == 0:  # most likely sizes, axes or indices
        return changed(value.view(np.int32), "", rng).view(np.uint8)
    if not value.size or rng.random() < 0.2:
        return np.resize(value, max(value.size + rng.choice([-1, 1]), 0))
    value, i = value.copy(), rng.randrange(value.size)
    value[i] = np.array(other_number(value[i].item(), rng)).astype(value.dtype)
    return value


def trusted(model):
    """LiteRT takes these on trust, and reads garbage or defaults if they are wrong. We go by the operators."""
    codes = [(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    has_variables = (schema.BuiltinOperator.VAR_HANDLE, 127) in codes
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            yield tensor.type, tensor.buffer, tensor.isVariable, has_variables and str(tensor.shape)
        for operator in graph.operators:
            yield codes[operator.opcodeIndex], operator.builtinOptionsType


def trips_litert(model, graph, operator):
    """Its kernels' own faults, and values for which they promise nothing."""
    options, tensors = (
        vars(operator.builtinOptions or model),
        [graph.tensors[i] for i in operator.inputs if i >= 0],
    )
    constants = [(t.type, data) for t in tensors if (data := model.buffers[t.buffer].data) is not None]
    floats, integers = (
        np.concatenate(
            [[0], *(data[: data.size // 4 * 4].view(dtype) for its, data in constants if its == kind)]
        )
        for kind, dtype in ((schema.TensorType.FLOAT32, "f4"), (schema.TensorType.INT32, "i4"))
    )
    scales = [t.quantization.scale for t in tensors if t.quantization and t.quantization.scale is not None]
    return (
        not (np.abs(floats) < 1e20).all()
        or (bool(scales) and np.abs(integers).max() >= 2**30)  # a bias that overflows its sums
        or (
            bool(scales) and len(scales[0]) > 1
        )  # an activation with a scale for each channel, or hybrid weights
        or options.get("offset")
        or ("newAxisMask" in options and options["newAxisMask"] >> int(tensors[-1].shape[0]))  # spare bits
        or ("cellClip" in options and not options["fusedActivationFunction"])
        or options.get("asymmetricQuantizeInputs")
        or model.operatorCodes[operator.opcodeIndex].builtinCode == schema.BuiltinOperator.RIGHT_SHIFT
    )


def has_meaning(original, mutant):
    before, after = (schema.ModelT.InitFromPackedBuf(data, 0) for data in (original, mutant))
    return [*trusted(before)] == [*trusted(after)] and not any(
        trips_litert(after, graph, operator) for graph in after.subgraphs for operator in graph.operators
    )


def test_fuzz(real_files):
    writers = sparse_layer(), counter(), chooser(True), chooser(False), repeater(0)
    originals = [(m.file(), m.arrays) for m in writers] * 4 + [(real_files["alexa"].read_bytes(), [])]
    outcomes = fuzz_reader("tflite", originals, change_tables, has_meaning, range(400))
    assert outcomes.total() < 400 or min(outcomes["right"], outcomes["refused"]) > 50
