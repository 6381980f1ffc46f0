#!/usr/bin/env python3
"""Checks and times models as people download them, beside ONNX Runtime on the CPU.

It first fetches or makes those that the folder lacks. It fails if any is refused, disagrees or
grows.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from agreement import relative_error
from recipes import RECIPES, Feed, Recipe
from reference import Session
from skeleton import fill_skeleton, save_skeleton
from timing import ROUNDS, Devplan, Time, take_turns

HEADINGS = "model", "on", "work", "error", "ms", "ONNX Runtime's", "ratio", "size", "verdict"
TURN_SECONDS = 0.2
MOST_SIZE = 1.1


@dataclass
class Row:
    model: str
    on: str
    work: str = ""
    error: str = ""
    time: str = ""
    peer_time: str = ""
    ratio: str = ""
    size: str = ""
    verdict: str = "agrees"


def print_cells(cells: tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def obtain(name: str, folder: Path, skeletons: Path | None) -> None:
    """A model's folder appears only once it is whole."""
    if (folder / name).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made = Path(scratch, name)
        made.mkdir()
        try:
            if skeletons:
                fill_skeleton(skeletons / f"{name}.onnx", made / "model.onnx")
            else:
                RECIPES[name].make(made / "model.onnx")
        except (ImportError, OSError, subprocess.CalledProcessError) as failure:
            print(f"cannot make {name}: {failure}", file=sys.stderr)
        else:
            shutil.move(made, folder)


class Compiled:
    """A model in both runtimes."""

    def __init__(self, source: Path, on: str, options: argparse.Namespace, scratch: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.path = self.folder / "model.dpx"
        device = "cpu" if on == "cpu" else "cuda:0"
        compiling = [options.devplan, "compile", source, "-o", self.path]
        subprocess.run([*compiling, "--default-device", device], check=True, capture_output=True)
        self.command = [options.devplan, "run", self.path]
        self.command += ["--emulate"] if on == "emulated" else []
        self.source = source
        self.threads = max(options.threads)
        self.sessions = cache(partial(Session, source))  # by their threads
        self.session = self.sessions(self.threads)

    def devplan(self, feed: Feed, threads: int) -> Devplan:
        command = [*self.command, f"--threads={threads}"]
        return Devplan("devplan", command, self.session.inputs_among(feed), self.folder)

    def times(self, feed: Feed, threads: int, rounds: int) -> list[Time]:
        contestants = self.devplan(feed, threads), self.sessions(threads).contestant(feed)
        return take_turns(contestants, rounds, TURN_SECONDS, fewest_calls=1)

    def error(self, feed: Feed) -> float:
        self.devplan(feed, self.threads).run("--output-dir", self.folder)
        return max(
            relative_error(np.load(self.folder / f"{index}.npy"), expected)
            for index, expected in enumerate(self.session.run(feed))
        )

    def own_error(self, feed: Feed) -> float:
        """How far ONNX Runtime is from itself without its optimisers."""
        plain = Session(self.source, 1, optimises=False).run(feed)
        return max(map(relative_error, plain, self.session.run(feed)))


def measure(
    blank: Row, recipe: Recipe, source: Path, options: argparse.Namespace, scratch: Path
) -> Iterator[Row]:
    whole = compared = Compiled(source, blank.on, options, scratch)
    if recipe.for_comparison:
        model = onnx.load(source)
        recipe.for_comparison(model)
        onnx.save(model, scratch / source.name)
        compared = Compiled(scratch / source.name, blank.on, options, scratch)
    inspecting = [options.devplan, "inspect", "--ptx", whole.path]
    ptx = b"" if blank.on == "cpu" else subprocess.check_output(inspecting)
    size = (whole.path.stat().st_size - len(ptx)) / sum(
        file.stat().st_size for file in source.parent.glob(f"{source.name}*")
    )
    feeds = recipe.feeds(np.random.default_rng(0), whole.session)
    for work, feed in feeds.items():
        error = compared.error(feed)
        row = replace(blank, work=work, error=f"{error:.1e}", size=f"{size:.2f}")
        limit = recipe.tolerance
        if error > limit and options.skeletons:
            limit = max(limit, 2 * max(map(compared.own_error, feeds.values())))
            row.error += f" (limit {limit:.1e})"
        if error > limit or not math.isfinite(limit):
            row.verdict = f"differs by more than {limit:.0e}"
        elif size > MOST_SIZE:
            row.verdict = f"is over {MOST_SIZE} times its model"
        if options.rounds and blank.on != "emulated":
            pairs = [whole.times(feed, threads, options.rounds) for threads in options.threads]
            row.time = ", ".join(f"{own.median / 1000:.2f}" for own, _ in pairs)
            row.peer_time = ", ".join(f"{peer.median / 1000:.2f}" for _, peer in pairs)
            row.ratio = ", ".join(f"{own.paired_ratio(peer):.2f}" for own, peer in pairs)
        yield row


def rows_of(name: str, on: str, options: argparse.Namespace) -> Iterator[Row]:
    source = options.folder / name / "model.onnx"
    if not source.exists():
        yield Row(name, on, verdict="cannot be made here")
        return
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield from measure(Row(name, on), RECIPES[name], source, options, Path(scratch))
        except subprocess.CalledProcessError as failure:
            said = (failure.stderr or b"").decode().replace(str(source), source.name)
            errors = [line for line in said.splitlines() if line.startswith("error")]
            yield Row(name, on, verdict=f"refused: {errors[0]}" if errors else "fails")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devplan", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the models")
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument(
        "--on", nargs="*", choices=["cpu", "cuda", "emulated"], default=["cpu", "emulated"]
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[len(os.sched_getaffinity(0))])
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of timing; 0 only checks")
    parser.add_argument("--save-skeletons", type=Path, help="a folder, for the graphs alone")
    parser.add_argument("--skeletons", type=Path, help="make the models from such a folder")
    options = parser.parse_args()
    for name in options.models:
        obtain(name, options.folder, options.skeletons)
        source = options.folder / name / "model.onnx"
        if options.save_skeletons and source.exists():
            save_skeleton(source, options.save_skeletons / f"{name}.onnx")
    print_cells(HEADINGS)
    print_cells(("---",) * len(HEADINGS))
    agree = all((options.folder / name).exists() for name in options.models)
    for name in options.models:
        for on in options.on:
            for row in rows_of(name, on, options):
                print_cells(astuple(row))
                agree &= row.verdict == Row.verdict
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
