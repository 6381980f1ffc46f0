#!/usr/bin/env python3
"""Times networks of many families beside their peers, and prints the worst first.

On the CPU the peer is ONNX Runtime, in float32. On a GPU it is torch.compile for the exact shape,
replayed as a CUDA graph, in float16. devplan compiles once, with the batch and the length unknown.
"""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from card_races import race_all
from races import Race, add_options, print_races, race_on_cpu
from zoo import HELD_OUT, NETWORKS
from zoo_files import ALL, Zoo


def print_suites(races: dict[str, Race], setting: str = "") -> None:
    for title, suite in ("network", NETWORKS), ("held-out network", HELD_OUT):
        print_races(title + setting, [race for name, race in races.items() if name in suite])


def on_gpu(options: argparse.Namespace, zoo: Zoo, names: list[str]) -> bool:
    races = race_all(zoo, names, options.rounds, options.traces)
    for index, setting in enumerate([", batch 1", ", large batch"]):
        print_suites({name: both[index] for name, both in races.items()}, setting)
    return len(races) == len(names)


def on_cpu(options: argparse.Namespace, zoo: Zoo, names: list[str]) -> bool:
    zoo.export_missing(names, options.jobs)

    def race(name: str) -> Race:
        inputs = {"x": zoo.sample(name, 1).numpy()}
        return race_on_cpu(options, name, zoo.source(name), inputs)

    print_suites({name: race(name) for name in names})
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the exported networks")
    parser.add_argument("names", nargs="*", default=["*"], help=", ".join(ALL))
    parser.add_argument("--on", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="networks to export at once")
    parser.add_argument("--export-only", action="store_true")
    parser.add_argument("--traces", type=Path, help="a folder for each side's kernels on a GPU")
    add_options(parser)
    options = parser.parse_intermixed_args()
    zoo = Zoo(options.folder, options.on)
    names = [name for name in ALL if any(fnmatch(name, x) for x in options.names)]
    if options.export_only:
        zoo.export_missing(names, options.jobs)
        return 0
    return 0 if (on_gpu if options.on == "cuda" else on_cpu)(options, zoo, names) else 1


if __name__ == "__main__":
    sys.exit(main())
