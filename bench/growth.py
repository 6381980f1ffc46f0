#!/usr/bin/env python3
"""Times planning and compiling ONNX models of 1,000 to 100,000 nodes. bench/planning.md has the method."""

import argparse
import json
import resource
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx

WIDTH = 32
SIZES = (1_000, 10_000, 100_000)


@dataclass
class Graph:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def call(self, kind: str, *inputs: str) -> str:
        output = f"v{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(kind, inputs, [output]))
        return output

    def weight(self, *shape: int) -> str:
        name = f"w{len(self.weights)}"
        elements = self.random.standard_normal(shape, dtype=np.float32)
        self.weights.append(onnx.numpy_helper.from_array(elements, name))
        return name

    def dense(self, x: str) -> str:
        return self.call(
            "Add", self.call("MatMul", x, self.weight(WIDTH, WIDTH)), self.weight(WIDTH)
        )


def chain(graph: Graph, x: str) -> str:
    return graph.call("Relu", graph.dense(x))


def residual(graph: Graph, x: str) -> str:
    return graph.call("Add", graph.dense(graph.call("Tanh", graph.dense(x))), x)


def transformer(graph: Graph, x: str) -> str:
    queries, keys, values = graph.dense(x), graph.dense(x), graph.dense(x)
    scores = graph.call("MatMul", queries, graph.call("Transpose", keys))
    mixed = graph.call("MatMul", graph.call("Softmax", scores), values)
    x = graph.call("LayerNormalization", graph.call("Add", mixed, x), graph.weight(WIDTH))
    return residual(graph, x)


def write_model(layer: Callable[[Graph, str], str], nodes: int, path: Path) -> int:
    """Returns the bytes of its weights."""
    graph, x = Graph(), "x"
    while len(graph.nodes) < nodes:
        x = layer(graph, x)
    first, last = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH])
        for name in ("x", x)
    )
    proto = onnx.helper.make_graph(graph.nodes, layer.__name__, [first], [last], graph.weights)
    onnx.save(onnx.helper.make_model(proto, opset_imports=[onnx.helper.make_opsetid("", 17)]), path)
    return sum(len(weight.raw_data) for weight in graph.weights)


def processor_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peak_on_gpu(plan: list[str | Path]) -> int:
    command = [*plan, "--devices=cpu,cuda:0", "--format=json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return next(int(device["peak"]) for device in report["devices"] if device["name"] == "cuda:0")


def time_jobs(devplan: Path, model: Path, weight_bytes: int) -> list[float]:
    plan: list[str | Path] = [devplan, "plan", model, "--policy=cost", "--size-hint=rows=4096"]
    commands: list[list[str | Path]] = [
        [*plan, "--devices=cpu,cuda:0"],
        [*plan, f"--budget=cuda:0={peak_on_gpu(plan) - weight_bytes // 2}"],
        [devplan, "compile", model, "-o", model.with_suffix(".dpx")],
    ]
    return [processor_seconds(command) for command in commands]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devplan", type=Path)
    devplan = parser.parse_args().devplan
    print("| model | plan | growth | under a budget | growth | compile | growth |")
    print("| --- " * 7 + "|")
    for layer in (chain, residual, transformer):
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch) / "model.onnx"
            rows = [time_jobs(devplan, model, write_model(layer, size, model)) for size in SIZES]
        cells = [layer.__name__]
        for times in zip(*rows, strict=True):
            growth = max(larger / smaller for smaller, larger in pairwise(times))
            cells += [" / ".join(f"{time:.2f}" for time in times), f"{growth:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
