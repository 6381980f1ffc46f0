#!/usr/bin/env python3
"""Times large single operators beside ONNX Runtime, and prints the worst first."""

import argparse
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import onnx
from operator_cases import SUITES, Case
from races import Race, add_options, print_races, race_on_cpu


def race(options: argparse.Namespace, case: Case) -> Race:
    model, inputs = case.build()
    with tempfile.NamedTemporaryFile(suffix=".onnx") as source:
        onnx.save(model, source.name)
        return race_on_cpu(options, case.name, Path(source.name), inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="such as 'TopK*'")
    add_options(parser)
    options = parser.parse_intermixed_args()
    for title, cases in SUITES.items():
        chosen = [case for case in cases if any(fnmatch(case.name, x) for x in options.names)]
        print_races(title, [race(options, case) for case in chosen])


if __name__ == "__main__":
    main()
