"""Race armkernels against its peers: by the clock on this machine, or modelled on an ARM board."""

import argparse
import os

from bench import cases, chart, table, target
from bench.folders import OUTPUT
from bench.process import say
from bench.race import race


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--board", action="append", choices=target.NAMES, help="may repeat; host by default")
    target.add_options(parser)
    parser.add_argument("--fresh", action="store_true", help="model the peers again, and keep the new rows")
    parser.add_argument(
        "cases",
        nargs="*",
        help=f"{', '.join(cases.GROUPS)} (by default all), a case, or C_K_H_W_kernel[_stride[_groups]]",
    )
    args = parser.parse_intermixed_args()
    try:
        names = cases.expand(args.cases or cases.GROUPS)
    except ValueError as error:
        parser.error(str(error))
    targets = [target.Target(name, args.threads, args.path) for name in args.board or ["host"]]

    OUTPUT.mkdir(parents=True, exist_ok=True)
    for where in targets:
        run = race(where, names, fresh=args.fresh)
        table.show_run(run)
        data, picture = (OUTPUT / f"{where.name}-{where.threads}t.{suffix}" for suffix in ("json", "svg"))
        run.save(data)
        picture.unlink(missing_ok=True)
        if svg := chart.draw([run]):
            picture.write_text(svg)
        say(f"\nwrote {' and '.join(os.path.relpath(path) for path in (data, picture) if path.exists())}")


if __name__ == "__main__":
    main()
