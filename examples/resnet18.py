"""Classify a photograph with ResNet-18, every layer of it in armkernels.

    pip install pillow huggingface_hub safetensors
    python resnet18.py [IMAGE] [--weights FILE]

The network needs only NumPy. The other three libraries read the photograph and the weights.
"""

import argparse
import json
import sys
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import armkernels as ak

Tensor = NDArray[np.float32]
Frame = NDArray[np.uint8]
Weights = Mapping[str, Tensor]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CROP, SHORT_SIDE = 224, 235  # as these weights were evaluated


def reusing_output(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make `function` write every result over its first one: fresh memory is slow to touch."""
    out = None

    def step(x: Tensor | Frame) -> Tensor:
        nonlocal out
        out = function(x, out=out)
        return out

    return step


def conv_bn(weights: Weights, conv: str, bn: str, stride: int = 1, relu: bool = True) -> ak.Conv2d:
    """Make one layer of a convolution, the batch norm after it and a ReLU."""
    weight, bias = ak.fold_batch_norm(
        weights[f"{conv}.weight"],
        mean=weights[f"{bn}.running_mean"],
        var=weights[f"{bn}.running_var"],
        gamma=weights[f"{bn}.weight"],
        beta=weights[f"{bn}.bias"],
    )
    padding = weight.shape[-1] // 2
    return ak.Conv2d(
        weight, bias, stride=stride, padding=padding, activation="relu" if relu else None, layout="NHWC"
    )


def residual_block(weights: Weights, name: str) -> Callable[[Tensor], Tensor]:
    downsample = None
    if f"{name}.downsample.0.weight" in weights:
        downsample = reusing_output(
            conv_bn(weights, f"{name}.downsample.0", f"{name}.downsample.1", 2, relu=False)
        )
    first = reusing_output(conv_bn(weights, f"{name}.conv1", f"{name}.bn1", 2 if downsample else 1))
    second = conv_bn(weights, f"{name}.conv2", f"{name}.bn2")

    def block(x: Tensor) -> Tensor:
        shortcut = downsample(x) if downsample else x
        return second(first(x), residual=shortcut, out=shortcut)  # the sum and the ReLU are fused

    return block


class ResNet18:
    """ResNet-18 from a PyTorch `state_dict`. It keeps its buffers: use one per frame size and thread."""

    def __init__(self, weights: Weights) -> None:
        self.normalise = reusing_output(partial(ak.from_image, mean=MEAN, std=STD, layout="NHWC"))
        self.features = [
            reusing_output(conv_bn(weights, "conv1", "bn1", stride=2)),
            reusing_output(partial(ak.max_pool2d, kernel_size=3, stride=2, padding=1, layout="NHWC")),
            *(residual_block(weights, f"layer{stage}.{i}") for stage in (1, 2, 3, 4) for i in (0, 1)),
            reusing_output(partial(ak.global_avg_pool2d, layout="NHWC")),
        ]
        self.classifier = ak.Linear(weights["fc.weight"], weights["fc.bias"])

    def __call__(self, frame: Frame) -> Tensor:
        """Return the 1000 class scores of an RGB frame of shape (height, width, 3)."""
        x = self.normalise(frame)
        for step in self.features:
            x = step(x)
        return self.classifier(x.ravel())


def softmax(scores: Tensor) -> Tensor:
    odds: Tensor = np.exp(scores - scores.max())
    odds /= odds.sum()
    return odds


def load_frame(path: Path) -> Frame:
    """Return the middle of any picture, upright and in RGB."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        picture = ImageOps.exif_transpose(file).convert("RGB")
    width, height = (side * SHORT_SIDE // min(picture.size) for side in picture.size)
    top, left = round((height - CROP) / 2), round((width - CROP) / 2)
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))
    return pixels[top : top + CROP, left : left + CROP]


def load_weights(path: Path | None = None) -> Weights:
    from huggingface_hub import hf_hub_download
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return load_file(path or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    except SafetensorError as error:
        raise OSError(f"{path} is not a safetensors file: {error}") from error


def load_class_names() -> dict[str, str]:
    from huggingface_hub import hf_hub_download

    try:
        config = Path(hf_hub_download("microsoft/resnet-50", "config.json"))
    except OSError:
        print("The class names could not be downloaded; showing numbers only.", file=sys.stderr)
        return {}
    return dict(json.loads(config.read_text(encoding="utf-8"))["id2label"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Classify a photograph with ResNet-18.")
    cat = Path(__file__).with_name("chelsea.png")
    parser.add_argument("image", nargs="?", type=Path, default=cat, help="any picture (default: a cat)")
    parser.add_argument(
        "--weights", type=Path, metavar="FILE", help="a .safetensors file (default: download)"
    )
    args = parser.parse_args()
    try:
        frame, network = load_frame(args.image), ResNet18(load_weights(args.weights))
    except OSError as error:
        parser.error(str(error))
    except KeyError as error:
        parser.error(f"{args.weights} is not a ResNet-18: it has no {error}")

    probabilities = softmax(network(frame))  # the first call also packs the weights
    names = load_class_names()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:.3f}  {index:3}  {names.get(str(index), '')}")
    seconds = np.median(timeit.repeat(lambda: network(frame), number=1, repeat=9))
    print(f"{1000 * seconds:.1f} ms per image ({ak.info().backend}, threads: {ak.get_num_threads()})")


if __name__ == "__main__":
    main()
