"""Small ONNX models, written briefly, and ONNX Runtime as their reference."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import armkernels as ak


def node(operator, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" leaves an optional one out."""
    inputs, outputs = (["" if n == "-" else n for n in names.split()] for names in (inputs, outputs))
    return helper.make_node(operator, inputs, outputs, **attributes)


def floats(*values, shape=-1):
    return np.array(values, np.float32).reshape(shape)


def ints(*values):
    return np.array(values, np.int64)


def declared(name, value):
    """`value` is an example array, the shape of a float32 tensor, or None to say nothing."""
    if isinstance(value, np.ndarray):
        return helper.make_tensor_value_info(name, numpy_helper.from_array(value).data_type, value.shape)
    if value is None:
        return helper.make_empty_tensor_value_info(name)
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, value)


def graph(nodes, inputs, outputs, **weights):
    """`inputs` and `outputs` are only names, or map names to what `declared` takes."""
    inputs, outputs = (
        [
            declared(*item)
            for item in (((name, None) for name in v.split()) if isinstance(v, str) else v.items())
        ]
        for v in (inputs, outputs)
    )
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    return helper.make_graph(nodes if isinstance(nodes, list) else [nodes], "test", inputs, outputs, weights)


def model(nodes, inputs, outputs="y", opset=13, **weights):
    main = graph(nodes, inputs, outputs, **weights)
    return helper.make_model(main, ir_version=8, opset_imports=[helper.make_opsetid("", opset)])


def run(nodes, x, outputs="y", opset=13, **weights):
    return ak.load(model(nodes, {"x": x}, outputs, opset, **weights))(x)


def runtime_outputs(proto, *arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return session.run(None, {info.name: x for info, x in zip(session.get_inputs(), arrays, strict=True)})


def refusal(source, **options):
    with pytest.raises(ValueError) as caught:
        ak.load(source, **options)
    return str(caught.value)


def small_chooser():
    """`x * gain ** 2 + (1, 2)` or `-x`, with a subgraph, a default and metadata."""
    then = graph([node("Mul", "x square", "m"), node("Add", "m b", "t")], "", "t", b=floats(1, 2))
    choice = node("If", "c", then_branch=then, else_branch=graph(node("Neg", "x", "t"), "", "t"))
    inputs = {"x": ["batch", 2], "c": np.array(True), "gain": []}
    proto = model([node("Mul", "gain gain", "square"), choice], inputs, gain=np.float32(2))
    helper.set_model_props(proto, {"names": "cat, dög"})
    proto.producer_name, proto.model_version = "hand", 7
    return proto


def small_detector():
    """A few layers of most kinds, with a free batch size and a tail."""
    weights = np.sin(np.arange(4 * 2 * 3 * 3, dtype=np.float32)).reshape(4, 2, 3, 3)
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1], strides=[1, 1], group=1),
        node("BatchNormalization", "c v b b v", "n", epsilon=0.001),
        node("HardSigmoid", "n", "h"),
        node("MaxPool", "h", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "p - scales", "r", mode="linear"),
        node("Pad", "r pads", "padded", mode="reflect"),
        node("ConvTranspose", "padded w", "t", strides=[2, 2]),
        node("Split", "t", "t0 t1", axis=1),
        node("Concat", "t1 t0", "joined", axis=1),
        node("Slice", "joined starts ends axes", "s"),
        node("Shape", "s", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Concat", "batch rest", "flat", axis=0),
        node("Reshape", "s flat", "rows"),
        node("Gemm", "rows g", "scores", transB=1),
        node("Softmax", "scores", "y"),
        node("Shape", "y", "y_shape"),
        node("ConstantOfShape", "y_shape", "bar", value=numpy_helper.from_array(floats(0.3))),
        node("Greater", "y bar", "passes"),
        node("NonZero", "passes", "found"),
    ]
    return model(
        nodes,
        {"x": ["batch", 2, 4, 4]},
        {"y": ["batch", 3], "found": np.zeros((2, 0), np.int64)},
        w=weights,
        b=floats(0.5, -0.5, 0, 1),
        v=floats(1, 2, 3, 4),
        g=np.cos(np.arange(24, dtype=np.float32)).reshape(3, 8) / 16,
        scales=floats(1, 1, 2, 2),
        pads=ints(0, 0, 1, 0, 0, 0, 0, 1),
        starts=ints(1, 2),
        ends=ints(3, 4),
        axes=ints(2, 3),
        zero=ints(0),
        rest=ints(-1),
    )
