#!/usr/bin/env python3
"""Times generated matrix products and convolutions beside the libraries that they stand in for,
and three dense layers with an unknown batch beside the same with a fixed one."""

import argparse
import math
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from models.agreement import TF32_TOLERANCE, TOLERANCE, relative_error
from models.timing import ROUNDS, Devplan, take_turns

GENERATED = ("--no-libraries",)


@dataclass(frozen=True)
class Case:
    """An expression in the input %x and the weight %w."""

    name: str
    x: tuple[int, ...]
    w: tuple[int, ...]
    body: str
    products: int
    unknown_batch: bool = False
    flags: tuple[str, ...] = ()
    tf32: bool = False

    def text(self) -> str:
        x = ", ".join(map(str, ("?", *self.x[1:]) if self.unknown_batch else self.x))
        parameters = f"%x: Tensor[({x}), float32], %w: Tensor[{self.w}, float32]"
        return f'#[version = "0.0.5"]\ndef @main({parameters}) {{ {self.body} }}\n'


def product(rows: int, depth: int, columns: int) -> Case:
    name, body = f"product {rows} x {depth} x {columns}", "nn.relu(nn.matmul(%x, %w))"
    return Case(name, (rows, depth), (depth, columns), body, rows * depth * columns)


def convolution(side: int, inputs: int, outputs: int, window: int, stride: int = 1) -> Case:
    name = f"convolution {window} x {window}, {inputs} to {outputs}, side {side}"
    sliding = f"strides=[{stride}, {stride}], padding=[{window // 2}, {window // 2}]"
    body = f'nn.relu(nn.conv2d(%x, %w, {sliding}, data_layout="NHWC", kernel_layout="HWIO"))'
    weight = (window, window, inputs, outputs)
    return Case(
        name, (1, side, side, inputs), weight, body, (side // stride) ** 2 * math.prod(weight)
    )


def layers(batch: int, width: int = 512) -> Case:
    body = "nn.dense(nn.relu(nn.dense(nn.relu(nn.dense(%x, %w)), %w)), %w)"
    return Case(f"batch {batch}", (batch, width), (width, width), body, 3 * batch * width**2)


def prepare(case: Case, folder: Path, options: argparse.Namespace) -> Devplan:
    """Compiles the case with its weight as a constant."""
    (folder / "weights").mkdir(parents=True)
    random = np.random.default_rng(0)
    x = random.standard_normal(case.x, dtype=np.float32)
    np.save(folder / "weights/w.npy", random.standard_normal(case.w, dtype=np.float32))
    source, compiled = folder / "case.relay", folder / "case.dpx"
    source.write_text(case.text())
    planning = [f"--params={folder}/weights", f"--default-device={options.device}"]
    planning += ["--tf32"] if case.tf32 else []
    subprocess.run([options.devplan, "compile", source, "-o", compiled, *planning], check=True)
    command = [options.devplan, "run", compiled, f"--threads={options.threads}", *case.flags]
    return Devplan(case.name, command, {"x": x}, folder)


def compare(first: Case, second: Case, options: argparse.Namespace) -> None:
    """The two take turns. The rates are those of their best turns."""
    with tempfile.TemporaryDirectory() as scratch:
        pair = [
            prepare(case, Path(scratch, str(index)), options)
            for index, case in enumerate((first, second))
        ]
        error = relative_error(pair[0].result(), pair[1].result())
        if error > (TF32_TOLERANCE if first.tf32 else TOLERANCE):
            raise SystemExit(f"{first.name}: the results differ by {error:.1e}")
        times = take_turns(pair, options.rounds)
    best = [min(time.turns) for time in times]
    rates = " ".join(f"{2 * first.products / time / 1e3:9.1f}" for time in best)
    ratios = f"{best[0] / best[1]:6.2f} best {times[0].paired_ratio(times[1]):6.2f} paired"
    print(f"  {first.name:46} {rates} {ratios}", flush=True)


def beside_libraries(options: argparse.Namespace) -> None:
    print("GFLOP/s generated and with libraries, and the ratio of the times")
    for case in (
        product(128, 384, 384),
        product(128, 384, 1536),
        product(128, 1536, 384),
        convolution(224, 3, 64, 7, stride=2),
        convolution(56, 64, 64, 3),
        convolution(56, 64, 256, 1),
        convolution(14, 1024, 256, 1),
        convolution(7, 512, 512, 3),
    ):
        compare(replace(case, flags=GENERATED), case, options)


def beside_a_fixed_batch(options: argparse.Namespace) -> None:
    for flags, way in ((GENERATED, "generated"), ((), "with libraries")):
        print(f"Three dense layers, {way}: GFLOP/s with an unknown batch and with a fixed one")
        for batch in (1, 8, 64):
            fixed = replace(layers(batch), flags=flags)
            compare(replace(fixed, unknown_batch=True), fixed, options)


def make_parser(description: str | None, device: str) -> argparse.ArgumentParser:
    """With the options that compare() reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("devplan")
    parser.add_argument("--device", default=device)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    return parser


def main() -> None:
    parts = {"libraries": beside_libraries, "batch": beside_a_fixed_batch}
    parser = make_parser(__doc__, "cpu")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part(options)


if __name__ == "__main__":
    main()
