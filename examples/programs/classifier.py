#!/usr/bin/env python3
"""Writes classifier.onnx, the model that docs/architecture.md follows, beside this file."""

from pathlib import Path

import numpy as np
import onnx

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
classifier (float[batch, 16] x) => (float[batch, 10] y) {
    [hidden] h = Gemm <transB = 1> (x, w1, b1)
    [activation] a = Relu(h)
    [scores] s = MatMul(a, w2)
    [output] y = Softmax(s)
}
"""
WEIGHTS = {"w1": (64, 16), "b1": (64,), "w2": (64, 10)}

model = onnx.parser.parse_model(GRAPH)
random = np.random.default_rng(0)
for name, shape in WEIGHTS.items():
    weight = random.standard_normal(shape, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
onnx.save(model, Path(__file__).with_suffix(".onnx"))
