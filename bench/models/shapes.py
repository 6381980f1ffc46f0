#!/usr/bin/env python3
"""Runs a network at random shapes, and times each one's first call beside a warm one.

On the CPU that is the second. A GPU records graphs for shapes that recur, so there the warm calls
come after all the first ones. It also says how much the process grew after one call at the largest shape."""

import argparse
import random
import resource
import statistics
import time
from pathlib import Path
from typing import Any

import devplan
import numpy as np
from races import add_options
from timing import Array
from zoo_files import ALL, Zoo


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def draw_shapes(options: argparse.Namespace, example: Array) -> list[tuple[int, ...]]:
    """The largest comes first, and none comes twice."""
    rests = [example.shape[1:]]
    if ALL[options.name].has_length:
        rests = [(length,) for length in range(1, options.length + 1)]
    *others, largest = [(n, *rest) for n in range(1, options.batch + 1) for rest in rests]
    return [largest, *random.Random(0).sample(others, min(options.shapes, len(others)))]


def measure(options: argparse.Namespace, program: devplan.Program, example: Array) -> None:
    is_alone = options.threads == 1 and options.on == "cpu"
    clock = time.thread_time if is_alone else time.perf_counter
    largest, *shapes = draw_shapes(options, example)

    def milliseconds(x: Array) -> float:
        start = clock()
        program(x)
        return (clock() - start) * 1e3

    def calls(shape: tuple[int, ...], count: int) -> list[float]:
        x = np.resize(example, shape)
        return [milliseconds(x) for _ in range(count)]

    calls(largest, 2)
    before = resident_megabytes()
    times = [calls(shape, 2 if options.on == "cpu" else 1) for shape in shapes]
    growth = resident_megabytes() - before
    if options.on == "cuda":
        for each, shape in zip(times, shapes, strict=True):
            each.append(min(calls(shape, 4)))
    new, warm = (statistics.mean(each) for each in zip(*times, strict=True))
    worst = max(times, key=lambda pair: pair[0] / pair[1])
    stalls = sum(first > 3 * later + 1 for first, later in times)
    print(
        f"{options.name}, {len(shapes)} shapes: {new:.2f} ms new and {warm:.2f} ms warm, a ratio "
        f"of {new / warm:.2f}; at worst {worst[0]:.2f} and {worst[1]:.2f}; {stalls} over 3 times "
        f"warm plus 1 ms; grew by {growth:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the exported networks")
    parser.add_argument("name", choices=ALL)
    parser.add_argument("--shapes", type=int, default=400)
    parser.add_argument("--batch", type=int, default=4, help="the largest")
    parser.add_argument("--length", type=int, default=128, help="the longest")
    parser.add_argument("--on", choices=["cpu", "cuda"], default="cpu")
    add_options(parser)
    options = parser.parse_args()
    zoo = Zoo(options.folder, options.on)
    zoo.export_missing([options.name])
    placed: dict[str, Any] = {"default_device": "cuda:0", "pin": {"param:x": "cpu"}} if options.on == "cuda" else {}
    plan = devplan.plan(zoo.source(options.name), **placed)
    program = devplan.load(plan, threads=options.threads, no_libraries=options.no_libraries)
    measure(options, program, zoo.sample(options.name, 1).numpy())


if __name__ == "__main__":
    main()
