"""Writes small TFLite files with LiteRT's own schema, and runs them in LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import armkernels as ak


def table(kind, /, **fields):
    made = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def packed(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class Writer:
    """A subgraph. A grid is (scales, zero point) or (scales, zero point, axis)."""

    def __init__(self, parent=None):
        self.model = (
            parent.model
            if parent
            else table("Model", version=3, operatorCodes=[], subgraphs=[], buffers=[table("Buffer")])
        )
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.number, self.arrays = len(self.model.subgraphs), []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape=(), dtype="float32", grid=None, **fields):
        kind, index = getattr(schema.TensorType, str(dtype).upper()), len(self.graph.tensors)
        tensor = table("Tensor", **{"shape": list(shape), "type": kind, "name": f"t{index}"} | fields)
        if grid:
            scales = np.atleast_1d(np.float32(grid[0]))
            tensor.quantization = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[grid[1]] * len(scales),
                quantizedDimension=(*grid, 0)[2],
            )
        self.graph.tensors.append(tensor)
        return index

    def input(self, array, grid=None, **fields):
        self.arrays.append(array)
        self.graph.inputs.append(self.tensor(array.shape, array.dtype, grid, **fields))
        return self.graph.inputs[-1]

    def constant(self, values, grid=None, shape=None, dtype=None, **fields):
        values = values if isinstance(values, np.ndarray | np.generic) else np.array(values, np.int32)
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        buffer = len(self.model.buffers) - 1
        return self.tensor(shape or values.shape, dtype or values.dtype, grid, buffer=buffer, **fields)

    def operator(self, name, inputs, outputs, kind=None, custom=None, **options):
        """An input is a tensor's index, None, or a list or array for a constant."""
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom is not None else name)
        self.model.operatorCodes.append(
            table(
                "OperatorCode",
                builtinCode=code,
                version=2 if name == "BROADCAST_TO" else 1,
                deprecatedBuiltinCode=min(code, 127),
                customCode=None if custom is None else name,
            )
        )
        indices = [-1 if x is None else x if type(x) is int else self.constant(x) for x in inputs]
        operator = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=indices)
        operator.outputs, operator.customOptions = list(outputs), custom and list(custom)
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = table(f"{kind}Options", **options)
        self.graph.operators.append(operator)
        return outputs[0] if len(outputs) == 1 else outputs

    def file(self, *outputs):
        self.graph.outputs = list(outputs or self.graph.outputs or self.graph.operators[-1].outputs)
        return packed(self.model)


def litert(data, xnnpack=False):
    """As a function of a list of arrays, which keeps the model's variables."""
    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=data, num_threads=1, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def run(arrays):
        for details, x in zip(interpreter.get_input_details(), arrays, strict=True):
            if tuple(details["shape"]) != x.shape:
                interpreter.resize_tensor_input(details["index"], x.shape)
                interpreter.allocate_tensors()
        for details, x in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(details["index"], x)
        interpreter.invoke()
        return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]

    return run


def check(writer, *outputs, calls=1, xnnpack=False):
    """Floats match to 1e-4 of their range, quantised values to a step, and other integers exactly."""
    data = writer.file(*outputs)
    network, theirs = ak.load(data), litert(data, xnnpack)
    for _ in range(calls):
        ours = network(*writer.arrays)
        ours = ours if isinstance(ours, tuple) else [ours]
        for info, y, wanted in zip(network.outputs, ours, theirs(writer.arrays), strict=True):
            assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
            most = (
                1e-4 * np.abs(wanted).max(initial=0) if y.dtype.kind == "f" else int(bool(info.quantization))
            )
            np.testing.assert_allclose(y.astype(float), wanted.astype(float), rtol=0, atol=most)
    return network
