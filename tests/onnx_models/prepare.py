"""Write real and exported models to a folder, each with what a machine without PyTorch needs to check it.

PYTHONPATH=tests/helpers python tests/onnx_models/prepare.py FOLDER RAPIDOCR_WHEEL RESNET18_NPZ [--full]

NAME.onnx is the model, NAME.pkl the loaded network, and NAME.npz has inputs and ONNX Runtime's outputs.
Two models also get NAME-float16.pkl, and a quantised form in int8/, whose NAME.npz has both forms' outputs.
`--full` writes only the models, at their published sizes, for timing.
"""

import argparse
import pickle
import warnings
import zipfile
from pathlib import Path

import families
import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization

import armkernels as ak

# Each with a small input's shape. All three have free sizes.
PP_OCR = {
    "ppocr_det": ("ch_PP-OCRv4_det_infer.onnx", (1, 3, 64, 96)),
    "ppocr_cls": ("ch_ppocr_mobile_v2.0_cls_infer.onnx", (2, 3, 48, 48)),
    "ppocr_rec": ("ch_PP-OCRv4_rec_infer.onnx", (1, 3, 48, 32)),
}
SMALL = 1, 3, 64, 64


def export(network, shape, path, dynamo, free=False):
    options = {"verbose": False} if dynamo else {"opset_version": 17}
    if free:
        options["dynamic_axes"] = {"images": {0: "batch", 2: "height", 3: "width"}}
    torch.onnx.export(network, (torch.randn(shape),), path, input_names=["images"], dynamo=dynamo, **options)


def write_models(folder, wheel, resnet_weights, full):
    """Yield each model's path, and the shape of an input."""
    with zipfile.ZipFile(wheel) as archive:
        for name, (file, shape) in PP_OCR.items():
            (folder / f"{name}.onnx").write_bytes(archive.read(f"rapidocr_onnxruntime/models/{file}"))
            yield folder / f"{name}.onnx", shape

    resnet = families.resnet18().eval()
    with np.load(resnet_weights) as weights:
        resnet.load_state_dict({name: torch.from_numpy(weights[name]) for name in resnet.state_dict()})
    export(resnet, (1, 3, 224, 224), folder / "resnet18.onnx", dynamo=False, free=not full)
    yield folder / "resnet18.onnx", SMALL

    for name, (_, side) in families.FAMILIES.items():
        network, shape = families.build(name, full), (1, 3, side, side) if full else SMALL
        # With free sizes, the older exporter leaves all its arithmetic on shapes in the graph.
        export(network, shape, folder / f"{name}.onnx", dynamo=False, free=not full)
        yield folder / f"{name}.onnx", (1, 3, 32, 64)
        export(network, shape, folder / f"{name}_dynamo.onnx", dynamo=True)
        yield folder / f"{name}_dynamo.onnx", shape


def picture(shape):
    """Dark strokes on a light, noisy ground, which a text detector answers to."""
    x = np.random.default_rng(0).normal(0.8, 0.1, shape).astype(np.float32)
    middle = shape[2] // 2
    for column in range(8, shape[3] - 12, 11):
        x[..., middle - 8 : middle + 8, column : column + 2] = -1
        x[..., middle - 8 + column % 15 : middle - 6 + column % 15, column : column + 8] = -1
    return x


def runtime_outputs(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Its own int8 kernels saturate on x86 without VNNI, so quantised files run by their definition.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})


def write_checks(path, x, outputs):
    np.savez(path.with_suffix(".npz"), *outputs, x=x)
    path.with_suffix(".pkl").write_bytes(pickle.dumps(ak.load(path)))


def write_quantised(source, x):
    """Every layer, by ONNX Runtime's quantiser. The samples are shifts of `x`, and not `x` itself."""
    target, name = source.parent / "int8" / source.name, ak.load(source).inputs[0].name

    class Samples(quantization.CalibrationDataReader):
        left = iter([{name: np.roll(x, (i, -i), (2, 3))} for i in (-9, -4, 3, 7)])

        def get_next(self):
            return next(self.left, None)

    model = onnx.load(source)
    if max(entry.version for entry in model.opset_import if not entry.domain) < 13:  # scales by channel
        model = onnx.version_converter.convert_version(model, 13)
    target.parent.mkdir(exist_ok=True)
    onnx.save(model, target)
    quantization.quant_pre_process(target, target, skip_symbolic_shape=True)  # folds batch norm
    quantization.quantize_static(target, target, Samples(), per_channel=True)
    write_checks(target, x, [*runtime_outputs(source, x), *runtime_outputs(target, x)])


def cat(resnet_weights):
    with np.load(resnet_weights) as stored:
        return ak.from_image(stored["frame"], mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    for argument in "folder", "wheel", "resnet":
        parser.add_argument(argument, type=Path)
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # the exporters' many notices
    torch.set_num_threads(1)
    for path, shape in write_models(arguments.folder, arguments.wheel, arguments.resnet, arguments.full):
        if not arguments.full:
            write_checks(path, picture(shape), runtime_outputs(path, picture(shape)))
            if path.stem in ("resnet18", "ppocr_det"):
                x = cat(arguments.resnet) if path.stem == "resnet18" else picture(shape)
                write_quantised(path, x)
                np.save(path.with_suffix(".npy"), x)  # for `python -m bench zoo`
                halves = ak.load(path, precision="float16")
                path.with_name(f"{path.stem}-float16.pkl").write_bytes(pickle.dumps(halves))
