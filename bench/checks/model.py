"""Compare the peers' modelled times with those that are published for real boards."""

import argparse

from bench.harness import kept, table
from bench.harness.kept import Key
from bench.harness.process import Failure
from bench.harness.target import Target
from bench.race.rounds import Rules, race
from bench.zoo import files, rounds, samples

# In ms. ../README.md names the sources. The bandwidths were fitted to ncnn's, and nothing to the others.
PUBLISHED = {
    Key("pi3", 4, "float32", "ncnn", "resnet18"): 271.9,
    Key("pi4", 1, "float32", "ncnn", "resnet18"): 191.1,
    Key("pi4", 4, "float32", "ncnn", "resnet18"): 123.1,
    Key("pi4", 4, "int8", "ncnn", "resnet18"): 83.9,
    Key("pi3", 4, "float32", "xnnpack", "mobilenet_v2"): 79,
    Key("pi3", 4, "int8", "xnnpack", "mobilenet_v2"): 30,
    Key("pi4", 4, "float32", "xnnpack", "mobilenet_v2"): 46,
    Key("pi4", 4, "int8", "xnnpack", "mobilenet_v2"): 17,
    Key("pi5", 4, "float32", "onnxruntime", "yolo26n_640"): 126.9,
}


def _model(key: Key) -> None:
    """Keeps the new row."""
    board = Target(key.board, key.threads)
    if key.case in files.FILES:
        rounds.modelled(board, *samples.of_listed(key.case, key.precision), [key.contestant], fresh=True)
    elif failures := race(
        board, [key.case], Rules(key.precision, [], [key.contestant], True, False)
    ).failures:
        raise Failure("\n".join(f"{heat}: {reason}" for heat, reason in failures.items()))


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    parser.add_argument("--fresh", action="store_true", help="model each again, even if its row is kept")
    fresh, rows = parser.parse_args(arguments).fresh, []
    for key, published in PUBLISHED.items():
        if fresh or key not in kept.load():
            _model(key)
        ms = kept.load()[key].figures["ms"]
        rows.append([*map(str, key), table.number(ms), f"{published:g}", f"{ms / published:.2f}"])
    table.show("The model against real boards", [*Key._fields, "modelled ms", "published", "ratio"], rows)
