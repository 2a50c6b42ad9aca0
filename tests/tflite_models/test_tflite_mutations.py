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
    """Either we or LiteRT take these on trust, so a file that lies about them has no one meaning."""
    codes = [(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    has_variables = any(schema.BuiltinOperator.VAR_HANDLE in code for code in codes)
    for graph in model.subgraphs:
        for t in graph.tensors:
            shape = [] if t.shape is None else t.shape.tolist()
            yield t.type, t.buffer, t.isVariable, not t.quantization, shape if has_variables else len(shape)
        for operator in graph.operators:
            name = getattr(operator.builtinOptions, "sharedName", None)
            yield codes[operator.opcodeIndex], operator.builtinOptionsType, name


def trips_litert(model, graph, operator):
    """Values for which its kernels give garbage."""
    options = vars(operator.builtinOptions) if operator.builtinOptions else {}
    tensors = [graph.tensors[i] for i in (*operator.inputs, *operator.outputs) if i >= 0]
    scales = [t.quantization.scale for t in tensors if t.quantization and t.quantization.scale is not None]

    def largest(kind, dtype):
        buffers = [model.buffers[t.buffer].data for t in tensors if t.type == kind]
        values = [np.frombuffer(data, dtype, data.size // 4) for data in buffers if data is not None]
        return np.abs(np.concatenate([[0], *values])).max()

    if "newAxisMask" in options:
        spare_bits = (options["newAxisMask"] | options["ellipsisMask"]) >> int(tensors[3].shape[0])
        return spare_bits or options["offset"]
    if "cellClip" in options and (not options["fusedActivationFunction"] or options["cellClip"] == np.inf):
        return True
    if options.get("asymmetricQuantizeInputs"):  # it rounds them to bytes
        return True
    if scales and (len(scales[0]) > 1 or any((scale < 1e-20).any() for scale in scales)):
        return True  # it takes one scale for an activation, and their ratios must fit its integers
    return (
        not largest(schema.TensorType.FLOAT32, "f4") < 1e20
        or (scales and largest(schema.TensorType.INT32, "i4") >= 2**30)  # a bias that overflows its sums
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
