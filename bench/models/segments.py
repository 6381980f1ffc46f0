"""Compares an ill-conditioned model in segments, each of which starts from ONNX Runtime's values.

A difference in the last bit can round an activation to the next step, or turn the phase of a silent
frequency by half a circle, and later layers amplify that. So the model is cut in front of every
node that rounds, and on both sides of an STFT: the tensor there becomes a result, and the node
reads an input in its place.
"""

import tempfile
from itertools import compress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from reference import Session
from timing import Array

ROUNDING = {"DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round"}
HISS = 0.1  # of a signal's deviation


def begins_segment(model: onnx.ModelProto) -> list[bool]:
    """For each node, whether its first input is cut."""
    nodes = model.graph.node
    spectra = {node.output[0] for node in nodes if node.op_type == "STFT"}
    return [
        node.op_type in {*ROUNDING, "STFT"} or not spectra.isdisjoint(node.input[:1])
        for node in nodes
    ]


def cuts_of(model: onnx.ModelProto) -> dict[str, str]:
    """The name of each tensor that is cut, and of the input that stands for it."""
    firsts = compress(model.graph.node, begins_segment(model))
    names = dict.fromkeys(node.input[0] for node in firsts)
    return {name: f"cut_{number}" for number, name in enumerate(names)}


def cut_into_segments(model: onnx.ModelProto) -> None:
    """The new inputs are flat, since the model does not declare the ranks of its tensors."""
    cuts = cuts_of(model)
    nodes = []
    for node, is_first in zip(model.graph.node, begins_segment(model), strict=True):
        if is_first:
            node.input[0] = f"{cuts[node.input[0]]}_shaped"
        nodes.append(node)
        for name in cuts.keys() & set(node.output):
            cut = cuts[name]
            nodes.append(helper.make_node("Shape", [name], [f"{cut}_shape"]))
            nodes.append(helper.make_node("Reshape", [cut, f"{cut}_shape"], [f"{cut}_shaped"]))
            model.graph.input.append(helper.make_tensor_value_info(cut, TensorProto.FLOAT, [None]))
            model.graph.output.add(name=name)
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def values_at_cuts(source: Path, feed: dict[str, Array]) -> dict[str, Array]:
    """What the new inputs hold in a run of the whole model. All but lengths get a hiss, since
    a norm over time makes of a constant signal only its own rounding errors."""
    model = onnx.load(source)
    lengths = {node.input[0] for node in model.graph.node if node.op_type == "Round"}
    cuts = cuts_of(model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, Path(scratch, source.name))
        values = dict(zip(cuts, Session(Path(scratch, source.name), 1).run(feed), strict=True))
    for name in cuts.keys() - lengths:
        value = values[name].astype(np.float32)
        hiss = np.random.default_rng(0).normal(0, HISS * value.std(), value.shape)
        values[name] = (value + hiss).astype(np.float32)
    return {cut: values[name].ravel() for name, cut in cuts.items()}
