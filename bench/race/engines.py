"""Each peer's way to run a model: NumPy arrays in, NumPy arrays out.

A function takes its library as an argument, so that this file imports and type-checks without any of them.
An int8 model's files are quantised already, and what they leave in floating point may be float16.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.workloads import cases
from bench.workloads.graphs import (
    Add,
    Array,
    Concat,
    Conv,
    Gate,
    MaxPool,
    Mean,
    Node,
    Slice,
    Upsample,
    from_nchw,
)
from bench.workloads.models import Model

Call = Callable[[], Sequence[Array]]  # returns every output


def ncnn(lib: Any, model: Model, threads: int) -> Call:
    net, half = lib.Net(), model.precision != "float32"
    net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = half
    net.opt.use_bf16_storage = False
    net.load_param(str(model.path("param")))
    net.load_model(str(model.path("bin")))
    x = model.inputs["v0"][0]
    source = lib.Mat(x).clone()
    ((output, answer),) = model.answers.items()

    def call() -> list[Array]:
        extractor, result = net.create_extractor(), lib.Mat()
        extractor.input("v0", source)
        extractor.extract(output, result)  # the form that returns a Mat makes one more copy of it
        return [np.asarray(result).reshape(answer.shape)]

    return call


def mnn(lib: Any, model: Model, threads: int) -> Call:
    def on_host(array: Array) -> Any:
        kinds = {"float32": lib.Halide_Type_Float, "uint8": lib.Halide_Type_Uint8}
        if array.dtype.name not in kinds:
            array = array.astype(np.int32)  # its converter narrows every other integer
        kind = kinds.get(array.dtype.name, lib.Halide_Type_Int)
        return lib.Tensor(array.shape, kind, array, lib.Tensor_DimensionType_Caffe)

    interpreter = lib.Interpreter(str(model.path("mnn")))
    precision = "high" if model.precision == "float32" else "low"
    session = interpreter.createSession({"numThread": threads, "precision": precision})
    sources = [(interpreter.getSessionInput(session, name), on_host(x)) for name, x in model.inputs.items()]
    if free := [(source, x) for source, x in sources if source.getShape() != x.getShape()]:
        for source, x in free:
            interpreter.resizeTensor(source, x.getShape())
        interpreter.resizeSession(session)
    results = [
        (interpreter.getSessionOutput(session, name), on_host(np.zeros_like(y)))
        for name, y in model.answers.items()
    ]

    def call() -> list[Array]:
        for source, x in sources:
            source.copyFrom(x)
        interpreter.runSession(session)
        for result, y in results:
            result.copyToHostTensor(y)
        return [y.getNumpyData() for _, y in results]

    return call


def xnnpack(lib: Any, model: Model, threads: int) -> Call:
    """Through LiteRT, reading and writing its own buffers: no copy is charged."""
    interpreter = lib.Interpreter(str(model.path("tflite")), num_threads=threads)
    interpreter.allocate_tensors()
    x = np.ascontiguousarray(from_nchw(model.inputs["v0"], "NHWC"))
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    output = interpreter.tensor(interpreter.get_output_details()[0]["index"])

    def call() -> list[Array]:
        interpreter.invoke()
        return [output()]

    return call


def onnxruntime(lib: Any, model: Model, threads: int) -> Call:
    options = lib.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    session, inputs = lib.InferenceSession(model.path("onnx"), options), model.inputs
    return lambda: session.run(None, inputs)


def opencv(lib: Any, model: Model, threads: int) -> Call:
    lib.setNumThreads(threads)
    net, x = lib.dnn.readNetFromONNX(str(model.path("onnx"))), model.inputs["v0"]

    def call() -> list[Array]:
        net.setInput(x)
        return [net.forward()]

    return call


def torch(lib: Any, model: Model, threads: int) -> Call:
    def channels_last(array: Array) -> Any:
        return lib.from_numpy(array).contiguous(memory_format=lib.channels_last)

    def step(node: Node) -> Callable[..., Any]:
        match node:
            case Conv():
                weight, bias = channels_last(node.weight), lib.from_numpy(node.bias)
                return lambda x: functional.conv2d(x, weight, bias, node.stride, node.pad, 1, node.groups)
            case Add():
                return lambda x, y: x.add_(y)
            case Gate():
                return lambda x, y: x * y
            case MaxPool():
                return lambda x: functional.max_pool2d(x, node.kernel, node.stride, node.pad)
            case Mean():
                return lambda x: x.mean((2, 3), keepdim=True)
            case Concat():
                return lambda *parts: lib.cat(parts, 1)
            case Slice():
                return lambda x: x[:, node.start : node.stop]
            case Upsample():
                return lambda x: functional.interpolate(x, scale_factor=2)

    def activate(y: Any, name: str) -> Any:
        return y.sigmoid_() if name == "sigmoid" else getattr(functional, name)(y, inplace=True)

    lib.set_num_threads(threads)
    functional, sample = lib.nn.functional, channels_last(model.inputs["v0"])
    steps = [(node, step(node)) for node in cases.graph(model.case).nodes]

    def call() -> list[Array]:
        values = [sample]
        for node, run in steps:
            y = run(*[values[i] for i in node.inputs])
            values.append(activate(y, node.activation) if node.activation else y)
        return [values[-1].permute(0, 2, 3, 1).numpy()]

    without_autograd: Call = lib.inference_mode()(call)
    return without_autograd
