"""Times an ONNX model beside a peer, and prints tables of such races.

On the CPU the peer is ONNX Runtime, and both sides run in this process. One thread is timed by its
CPU time, which a busy host disturbs less than the clock."""

import argparse
import statistics
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import devplan
import numpy as np
from agreement import TOLERANCE, relative_error
from reference import Session
from timing import ROUNDS, Array, Function, Time, take_turns

TURN_SECONDS = 0.03


@dataclass
class Race:
    name: str
    own: Time
    peer: Time

    @property
    def ratio(self) -> float:
        return self.own.paired_ratio(self.peer)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--no-libraries", action="store_true", help="do without oneDNN")


def require_agreement(name: str, got: Array, expected: Array, tolerance: float) -> None:
    error = relative_error(got, expected)
    if error > tolerance:
        raise SystemExit(f"{name}: a result is off by {error:.1e}")


def race_on_cpu(
    options: argparse.Namespace, name: str, source: Path, inputs: dict[str, Array]
) -> Race:
    """Fails unless all the results agree."""
    session = Session(source, options.threads)
    program = devplan.load(source, threads=options.threads, no_libraries=options.no_libraries)
    call = partial(program, **inputs)
    for got, expected in zip(call(), session.run(inputs), strict=True):
        require_agreement(name, np.asarray(got), expected, TOLERANCE)
    own = Function("devplan", call, lambda: np.asarray(call()[0]))
    peer = session.contestant(inputs)
    if options.threads == 1:
        own.clock = peer.clock = time.thread_time
    return Race(name, *take_turns([own, peer], options.rounds, TURN_SECONDS, fewest_calls=1))


def print_races(title: str, races: list[Race]) -> None:
    """A table with the worst first."""
    if not races:
        return

    def print_row(name: str, own: str, peer: str, ratio: float) -> None:
        print(f"| {name} | {own} | {peer} | {ratio:.2f} | {1 / ratio:.2f} |")

    print(f"| {title} | devplan, us | {races[0].peer.name}, us | ratio | times as fast |")
    print("| --- " * 5 + "|")
    for race in sorted(races, key=lambda race: -race.ratio):
        print_row(race.name, f"{race.own.median:,.0f}", f"{race.peer.median:,.0f}", race.ratio)
    mean = statistics.geometric_mean(race.ratio for race in races)
    print_row(f"geometric mean of {len(races)}", "", "", mean)
    print(flush=True)
