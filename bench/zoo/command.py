"""Race real model files, each against its own engine: ONNX Runtime, or LiteRT with XNNPACK."""

import argparse
import re
from pathlib import Path
from statistics import geometric_mean

from bench.harness import kept, table, target
from bench.harness.process import Failure, Figures, say
from bench.workloads.reference import TOLERANCES
from bench.zoo import files, rounds, samples
from bench.zoo.engines import OURS, engine_of

SUFFIXES = ".onnx", ".tflite"
STREAM = "-stream"  # ends the name of a file's stream of new shapes
GROUPS = files.GROUPS | {"streams": [name + STREAM for name in files.STREAMS]}
COLUMNS = {"ms": "ms", "start_ms": "start, ms", "peak_mb": "memory, MB"}


def main(parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    args = _parse(parser, arguments)
    where = target.Target(args.board, args.threads or target.cores(args.board), args.path)
    names = list(dict.fromkeys(name for word in args.files for name in GROUPS.get(word, [word])))
    for name in names:
        if name in GROUPS["streams"]:
            if (where.name, where.threads, args.precision) != ("host", 1, "float32"):
                parser.error(f"{name} is clocked in float32 on the host, and needs --threads 1")
        elif name not in files.FILES and not name.endswith(SUFFIXES):
            known = ", ".join([*GROUPS, *files.FILES, *GROUPS["streams"]])
            parser.error(f"unknown file {name!r}: expected FILE.onnx, FILE.tflite, or one of {known}")

    if not where.board:
        rounds.write_bytecode(where)
    results, failures = {}, {}
    for name in names:
        try:
            results[name] = _race(where, name, args)
        except (Failure, Exception) as failure:  # the engines' errors have no other base
            say(str(failure))
            failures[name] = (str(failure).splitlines() or [repr(failure)])[-1]
    _show(where, args.precision, results)
    if failures:
        raise Failure("\n".join(["", *(f"Failed: {name} ({reason})" for name, reason in failures.items())]))


def _parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    parser.add_argument("--board", choices=target.NAMES, default="host")
    target.add_options(parser, threads=None)
    target.add_keeping(parser)
    parser.add_argument(
        "--precision", choices=["float32", "float16"], default="float32", help="ours, and MNN's"
    )
    parser.add_argument("--rounds", type=target.positive, default=3, help="by the clock; 3 by default")
    parser.add_argument("--mnn", action="store_true", help="run MNN too, on .onnx files")
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        metavar="[INPUT=]1,3,H,W",
        help="of an input of your own .onnx file that has free dimensions; may repeat",
    )
    everything = f"{', '.join(GROUPS)}, a listed file, FILE.onnx or FILE.tflite; by default all but streams"
    parser.add_argument("files", nargs="*", default=[*files.GROUPS], help=everything)
    return parser.parse_intermixed_args(arguments)


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, numbers = text.rpartition("=")
    if not re.fullmatch(r"[1-9]\d*([,x][1-9]\d*)*", numbers):
        raise argparse.ArgumentTypeError(f"expected a shape such as 1,3,640,640, got {text!r}")
    return name, tuple(map(int, re.split("[,x]", numbers)))


def _race(where: target.Target, name: str, args: argparse.Namespace) -> rounds.Results:
    """The engine's figures come first."""
    is_own = name.endswith(SUFFIXES)
    if name.endswith(STREAM):
        listed = name.removesuffix(STREAM)
        results = rounds.stream(where, listed, files.FILES[listed].source.fetch(), args.rounds)
    else:
        if is_own:
            file, model = samples.of_own(Path(name).absolute(), dict(args.shape), args.precision)
        else:
            file, model = samples.of_listed(name, args.precision)
        lineup = [engine_of(file), *["mnn"] * (args.mnn and file.suffix == ".onnx"), OURS]
        if where.board:
            results = rounds.modelled(where, file, model, lineup, args.fresh)
        else:
            results = rounds.clocked(where, file, model, lineup, args.rounds)
        bound = TOLERANCES["int8" if is_own or "int8" in name else args.precision]  # it may be quantised
        if not (error := results[OURS]["rms_error"]) <= bound:  # NaN fails too
            raise Failure(f"armkernels is wrong: error {error:.3g}, allowed {bound:.3g}")
    if args.keep and not is_own:
        engine = next(iter(results))
        for who, precision in (engine, "float32"), (OURS, args.precision):
            key = kept.Key(where.name, where.threads, precision, who, name)
            kept.store(key, kept.Row(rounds.version(where, who), results[who]), listed=True)
    return results


def _show(where: target.Target, precision: str, results: dict[str, rounds.Results]) -> None:
    if not results:
        return
    print(f"\n## {where.title}, {precision}")
    pairs = [(next(iter(each.values())), each[OURS]) for each in results.values()]
    columns = [key for key in COLUMNS if any(key in ours for _, ours in pairs)]
    rows = []
    for (name, each), (theirs, ours) in zip(results.items(), pairs, strict=True):
        for who, figures in each.items():
            cells = [table.number(figures[key]) if key in figures else "" for key in columns]
            gain = f"{theirs['ms'] / ours['ms']:.2f}x" if who == OURS else ""
            rows.append([name, who, *cells, _error(figures), gain])
    caption = "The error is the largest / the root-mean-square, over the largest output of the engine here"
    table.show(caption, ["file", "contestant", *map(COLUMNS.__getitem__, columns), "error", "speed-up"], rows)
    rows = []
    for key in columns:
        ratios = [max(theirs[key], 1e-6) / max(ours[key], 1e-6) for theirs, ours in pairs if key in ours]
        rows.append([COLUMNS[key], f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"])
    table.show("The engine's over ours", ["", "geometric mean", "worst"], rows)


def _error(figures: Figures) -> str:
    return f"{figures['largest_error']:.2g} / {figures['rms_error']:.2g}" if "rms_error" in figures else ""
