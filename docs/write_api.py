"""Write docs/api.md from the docstrings: `make docs`. A test checks that the page is current."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import armkernels as ak

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

`make docs` writes this page from the docstrings. [conventions.md](conventions.md) has the rules that all
functions share: arrays, layouts, `padding`, `activation` and `out`.
"""
SECTIONS = {
    "Networks": "load compile Network",
    "Convolution": "Conv1d Conv2d conv2d ConvTranspose2d conv_output_size needs_im2col fold_batch_norm",
    "Matrix products": "Linear matmul",
    "Transformers": "attention layer_norm embedding",
    "Pooling and resizing": "max_pool2d avg_pool2d global_avg_pool2d resize2d",
    "Cameras and detectors": "from_image image_placement nms",
    "One pass over memory": "transpose pad2d scale_add expand_bias softmax",
    "Threads and the build": "set_num_threads get_num_threads info",
}


def signature(name: str, function: Callable[..., object]) -> str:
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    text = f"`{name}{inspect.Signature(plain)}`"
    return text.replace(repr(1 / 255), "1/255").replace("<class 'numpy.float32'>", "np.float32")


def markdown(docstring: str) -> Iterator[str]:
    for paragraph in docstring.replace("Examples\n--------\n", "").split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith("Parameters\n"):
            entries = re.findall(r"^(\w.*?) : (.*)((?:\n .*)*)", paragraph, re.MULTILINE)
            yield "\n".join(
                f"- **{names}**: {kind}. {' '.join(text.split())}".strip() for names, kind, text in entries
            )
        else:
            yield paragraph


def entry(name: str, member: Callable[..., object]) -> Iterator[str]:
    yield f"### {name}"
    if name != "Network":  # users get one, and don't make it
        yield signature(name, member)
    yield from markdown(inspect.getdoc(member) or "")
    owner = "net" if name == "Network" else "layer"
    for method, shown in ("__call__", owner), ("plan", f"{owner}.plan"), ("profile", f"{owner}.profile"):
        if inspect.isclass(member) and (function := vars(member).get(method)):
            yield f"{signature(shown, function)}: {inspect.getdoc(function)}"


def page() -> str:
    listed = " ".join(SECTIONS.values()).split()
    if missing := set(ak.__all__) - {*listed, "winograd"}:
        raise ValueError(f"SECTIONS lacks {missing}")
    parts = [HEADER.strip()]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(part for name in names.split() for part in entry(name, getattr(ak, name)))]
    parts += ["## armkernels.winograd", inspect.getdoc(ak.winograd) or ""]
    parts += [part for name in ak.winograd.__all__ for part in entry(name, getattr(ak.winograd, name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
