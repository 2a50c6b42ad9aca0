"""Each peer's way to run a graph: NumPy array in, NumPy array out, float32 arithmetic.

A function takes its library as an argument, so that this file imports and type-checks without any of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.graphs import Add, Array, Conv, Graph, MaxPool, Mean

Call = Callable[[], Array]


def ncnn(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    net = lib.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = threads, False
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    net.load_param(f"{stem}.param")
    net.load_model(f"{stem}.bin")
    x, output = graph.sample()[0], f"v{len(graph.nodes)}"
    source, shape = lib.Mat(x).clone(), (1, *graph.shapes[-1])

    def call() -> Array:
        extractor, result = net.create_extractor(), lib.Mat()
        extractor.input("v0", source)
        extractor.extract(output, result)  # the form that returns a Mat makes one more copy of it
        return np.asarray(result).reshape(shape)

    return call


def mnn(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    interpreter = lib.Interpreter(f"{stem}.mnn")
    session = interpreter.createSession({"numThread": threads, "precision": "high"})
    source, result = interpreter.getSessionInput(session), interpreter.getSessionOutput(session)
    arrays = graph.sample(), np.zeros((1, *graph.shapes[-1]), np.float32)
    x, y = (lib.Tensor(a.shape, lib.Halide_Type_Float, a, lib.Tensor_DimensionType_Caffe) for a in arrays)

    def call() -> Array:
        source.copyFrom(x)
        interpreter.runSession(session)
        result.copyToHostTensor(y)
        return np.asarray(y.getNumpyData())

    return call


def xnnpack(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    """Through LiteRT, reading and writing its own buffers: no copy is charged."""
    interpreter = lib.Interpreter(f"{stem}.tflite", num_threads=threads)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, graph.sample("NHWC"))
    output: Call = interpreter.tensor(len(graph.nodes))

    def call() -> Array:
        interpreter.invoke()
        return output()

    return call


def onnxruntime(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    options = lib.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, threads
    session, x = lib.InferenceSession(f"{stem}.onnx", options), graph.sample()
    return lambda: session.run(None, {"v0": x})[0]


def opencv(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    lib.setNumThreads(threads)
    net, x = lib.dnn.readNetFromONNX(f"{stem}.onnx"), graph.sample()

    def call() -> Array:
        net.setInput(x)
        return np.asarray(net.forward())

    return call


def torch(lib: Any, graph: Graph, stem: str, threads: int) -> Call:
    def channels_last(array: Array) -> Any:
        return lib.from_numpy(array).contiguous(memory_format=lib.channels_last)

    lib.set_num_threads(threads)
    functional, sample = lib.nn.functional, channels_last(graph.sample())
    weights = {
        i: (channels_last(node.weight), lib.from_numpy(node.bias))
        for i, node in enumerate(graph.nodes)
        if isinstance(node, Conv)
    }

    def call() -> Array:
        values = [sample]
        for i, node in enumerate(graph.nodes):
            x = values[node.inputs[0]]
            match node:
                case Conv():
                    y = functional.conv2d(x, *weights[i], node.stride, node.pad, 1, node.groups)
                case Add():
                    y = x.add_(values[node.inputs[1]])
                case MaxPool():
                    y = functional.max_pool2d(x, node.kernel, node.stride, node.pad)
                case Mean():
                    y = x.mean((2, 3), keepdim=True)
            values.append(getattr(functional, node.activation)(y, inplace=True) if node.activation else y)
        return np.asarray(values[-1].permute(0, 2, 3, 1).numpy())

    without_autograd: Call = lib.inference_mode()(call)
    return without_autograd
