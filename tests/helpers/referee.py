"""What other engines make of a damaged model. They may crash or hang on one, so they run apart."""

import ctypes
import functools
import os
import pickle
import resource
import signal
import subprocess
import sys

MOST_SECONDS = 2
MOST_ADDRESSES = 3 << 30
M_PERTURB = -6  # glibc's


def opinion(suffix, number, data, calls):
    """Return the results of engine 0 or 1 for each list of inputs in `calls`, or None if it has none."""
    server = _server(suffix)
    pickle.dump((number, data, calls), server.stdin)
    server.stdin.flush()
    return pickle.load(server.stdout)


@functools.cache
def _server(suffix):
    env, pipe = os.environ | {"LD_PRELOAD": "", "OPENBLAS_NUM_THREADS": "1"}, subprocess.PIPE
    command = [sys.executable, __file__, suffix]
    return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def _onnx_engines():
    import onnx.reference
    import onnxruntime

    def runtime(data, calls):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(data, options)
        return [session.run(None, inputs) for inputs in calls]

    def reference(data, calls):
        evaluator = onnx.reference.ReferenceEvaluator(data)
        return [evaluator.run(None, inputs) for inputs in calls]

    return runtime, reference


def _tflite_engines():
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def litert(kernels, data, calls):
        engine, results = Interpreter(model_content=data, experimental_op_resolver_type=kernels), []
        for inputs in calls:
            places = list(zip(engine.get_input_details(), inputs.values(), strict=True))
            for details, x in places:
                engine.resize_tensor_input(details["index"], x.shape)
            engine.allocate_tensors()
            for details, x in places:
                engine.set_tensor(details["index"], x)
            engine.invoke()
            results.append([engine.get_tensor(details["index"]) for details in engine.get_output_details()])
        return results

    return [
        functools.partial(litert, kernels) for kernels in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)
    ]


def _serve(engines):
    """A child answers until a model ends it. This process then answers None, and starts another."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # engines print
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while child := os.fork():
        if not os.waitpid(child, 0)[1]:
            return
        answers.write(pickle.dumps(None))
        answers.flush()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_ADDRESSES,) * 2)
    while sys.stdin.buffer.peek():
        number, *question = pickle.load(sys.stdin.buffer)
        ctypes.CDLL(None).mallopt(M_PERTURB, 0x41 + 0x7F * number)  # or their garbage would agree
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            answer = pickle.dumps(engines[number](*question))
        except Exception:
            answer = pickle.dumps(None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        answers.write(answer)
        answers.flush()
    os._exit(0)  # a crash at exit would be answered too


if __name__ == "__main__":
    _serve({"onnx": _onnx_engines, "tflite": _tflite_engines}[sys.argv[1]]())
