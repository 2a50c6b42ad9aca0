"""A worker, `python -m bench.zoo.export yolo|timm NAME SIDE FOLDER`: writes NAME.onnx there."""

import os
import sys
from importlib import import_module, metadata
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from unittest import mock

TORCHVISION = "0.28.0"


class _Names(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            return {"__version__": TORCHVISION}.get(name) or super().__getattribute__(name)
        return type(name, (), {}) if name[0].isupper() and name != "InterpolationMode" else mock.MagicMock()


class _Torchvision(MetaPathFinder, Loader):
    """Stands in for torchvision, which doesn't import beside every torch. Both tools need only its names."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "torchvision" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Names(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _settle(torch: Any, model: Any, x: Any) -> Any:
    """Gives batch norms statistics, so that values neither vanish nor blow up."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            layer.momentum = None
            layer.weight.data.uniform_(0.5, 1)
            layer.bias.data.normal_(0, 0.2)
    with torch.no_grad():
        model.train()(x)
    return model.eval()


def main(tool: str, name: str, side: int) -> None:
    torch = import_module("torch")
    sys.meta_path.insert(0, _Torchvision())
    version = metadata.version
    mock.patch.object(
        metadata, "version", lambda p: TORCHVISION if p == "torchvision" else version(p)
    ).start()
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=os.getcwd())
    torch.manual_seed(0)
    x = torch.rand(4, 3, side, side)
    if tool == "yolo":
        ultralytics = import_module("ultralytics")
        ultralytics.settings.update(sync=False)
        detector = ultralytics.YOLO(f"{name}.yaml")
        _settle(torch, detector.model, x)
        os.replace(detector.export(format="onnx", imgsz=side, device="cpu"), f"{name}.onnx")
    else:
        timm = import_module("timm")
        model = timm.utils.reparameterize_model(_settle(torch, timm.create_model(name), x))
        torch.onnx.export(
            model, (x[:1],), f"{name}.onnx", input_names=["image"], opset_version=17, dynamo=False
        )


if __name__ == "__main__":
    os.chdir(sys.argv[4])
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
