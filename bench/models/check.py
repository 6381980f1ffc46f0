#!/usr/bin/env python3
"""Compiles each model that export.py wrote once, and compares its runs with ONNX Runtime's.

Flags that this script does not know, such as --budget, go to `devplan compile`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from agreement import TOLERANCE, relative_error


def describe_copies(stats: Path) -> str:
    copies = json.loads(stats.read_text())["copies"]
    listed = [f"{c['count']} to {c['to']} ({c['bytes']} bytes)" for c in copies if c["count"]]
    return "copies: " + (", ".join(listed) or "none")


def check(folder: Path, options: argparse.Namespace, flags: list[str], scratch: Path) -> bool:
    model, compiled, stats = folder / "model.onnx", scratch / "model.dpx", scratch / "stats.json"
    device = "cpu" if options.on == "cpu" else "cuda:0"
    compiling = [options.devplan, "compile", model, "-o", compiled, "--default-device", device]
    if subprocess.run([*compiling, *flags], check=False).returncode:
        return False
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    agrees = True
    for sample in sorted(path for path in folder.iterdir() if path.is_dir()):
        files = {entry.name: sample / f"{entry.name}.npy" for entry in session.get_inputs()}
        running = [options.devplan, "run", compiled, "--output-dir", scratch, "--stats", stats]
        running += [f"--input={name}={path}" for name, path in files.items()]
        running += ["--emulate"] if options.on == "emulated" else []
        if subprocess.run(running, check=False, stdout=subprocess.DEVNULL).returncode:
            return False
        expected = session.run(None, {name: np.load(path) for name, path in files.items()})
        error = max(
            relative_error(np.load(scratch / f"{index}.npy"), result)
            for index, result in enumerate(expected)
        )
        shapes = f"{np.load(next(iter(files.values()))).shape} -> {expected[0].shape}"
        print(
            f"{folder.name:12} {shapes:36} error {error:.1e}  {describe_copies(stats)}", flush=True
        )
        agrees &= error <= TOLERANCE
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devplan", type=Path)
    parser.add_argument("folders", nargs="+", type=Path, help="one for each model")
    parser.add_argument("--on", choices=["cpu", "cuda", "emulated"], default="cpu")
    options, flags = parser.parse_known_args()
    failed = []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as scratch:
            if not check(folder, options, flags, Path(scratch)):
                failed.append(folder.name)
    print(f"failed: {', '.join(failed)}" if failed else "all agree")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
