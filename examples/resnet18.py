"""Classify a photograph with ResNet-18, written as a Python function and compiled by armkernels.

    pip install pillow huggingface_hub safetensors
    python resnet18.py [IMAGE] [--weights FILE]

The network needs only NumPy. The other three libraries read the photograph and the weights.
"""

import argparse
import json
import sys
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import armkernels as ak

Tensor = NDArray[np.float32]
Frame = NDArray[np.uint8]
Weights = Mapping[str, Tensor]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CROP, SHORT_SIDE = 224, 235  # as these weights were evaluated


def conv_bn(weights: Weights, conv: str, bn: str, stride: int = 1) -> ak.Conv2d:
    """Make one layer of a convolution and the batch norm after it."""
    weight, bias = ak.fold_batch_norm(
        weights[f"{conv}.weight"],
        mean=weights[f"{bn}.running_mean"],
        var=weights[f"{bn}.running_var"],
        gamma=weights[f"{bn}.weight"],
        beta=weights[f"{bn}.bias"],
    )
    return ak.Conv2d(weight, bias, stride=stride, padding=weight.shape[-1] // 2)


def relu(x: Tensor) -> Tensor:
    return np.maximum(x, 0)


def residual_block(weights: Weights, name: str) -> Callable[[Tensor], Tensor]:
    downsample = None
    if f"{name}.downsample.0.weight" in weights:
        downsample = conv_bn(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride=2)
    first = conv_bn(weights, f"{name}.conv1", f"{name}.bn1", stride=2 if downsample else 1)
    second = conv_bn(weights, f"{name}.conv2", f"{name}.bn2")

    def block(x: Tensor) -> Tensor:
        shortcut = downsample(x) if downsample else x
        return relu(second(relu(first(x))) + shortcut)  # the sum and the ReLUs join the convolutions

    return block


class ResNet18:
    """ResNet-18 from a PyTorch `state_dict`. It takes frames of any size, from any number of threads."""

    def __init__(self, weights: Weights) -> None:
        self.stem = conv_bn(weights, "conv1", "bn1", stride=2)
        self.blocks = [residual_block(weights, f"layer{stage}.{i}") for stage in (1, 2, 3, 4) for i in (0, 1)]
        self.classifier = ak.Linear(weights["fc.weight"], weights["fc.bias"])
        self.network = ak.compile(self.forward)

    def forward(self, frame: Frame) -> Tensor:
        x = ak.from_image(frame, mean=MEAN, std=STD)
        x = ak.max_pool2d(relu(self.stem(x)), 3, stride=2, padding=1)
        for block in self.blocks:
            x = block(x)
        return self.classifier(x.mean((2, 3))[0])

    def __call__(self, frame: Frame) -> Tensor:
        """Return the 1000 class scores of an RGB frame of shape (height, width, 3)."""
        scores: Tensor = self.network(frame)
        return scores


def softmax(scores: Tensor) -> Tensor:
    return ak.softmax(scores)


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

    probabilities = softmax(network(frame))  # the first call also traces, and packs the weights
    names = load_class_names()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:.3f}  {index:3}  {names.get(str(index), '')}")
    seconds = np.median(timeit.repeat(lambda: network(frame), number=1, repeat=9))
    print(f"{1000 * seconds:.1f} ms per image ({ak.info().backend}, threads: {ak.get_num_threads()})")


if __name__ == "__main__":
    main()
