#!/usr/bin/env python3
"""Writes each model as FOLDER/NAME/model.onnx, with inputs of three sizes in 0/, 1/ and 2/."""

import argparse
import inspect
import shutil
from pathlib import Path

import numpy as np
import torch
from architectures import BUILDERS, LIGHT, Architecture
from huggingface_hub import hf_hub_download


def unknown_by_argument(model: Architecture) -> tuple[object, ...]:
    """The unknown axes in the shape of the module's signature, where *rest is one tuple."""
    axes = [model.unknown[name] for name in model.samples[0]]
    parameters = list(inspect.signature(model.module.forward).parameters.values())
    if parameters[-1].kind is not inspect.Parameter.VAR_POSITIONAL:
        return tuple(axes)
    return (*axes[: len(parameters) - 1], tuple(axes[len(parameters) - 1 :]))


def write_model(name: str, model: Architecture, path: Path, pretrained: bool) -> None:
    if name == "minilm" and pretrained:
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    torch.onnx.export(
        model.module.eval(),
        tuple(model.samples[0].values()),
        path,
        input_names=list(model.samples[0]),
        output_names=model.outputs,
        dynamo=not model.traced,
        dynamic_axes=model.unknown if model.traced else None,
        dynamic_shapes=None if model.traced else unknown_by_argument(model),
        opset_version=18,
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=LIGHT, help=", ".join(BUILDERS))
    parser.add_argument("--random", action="store_true", help="download no weights")
    options = parser.parse_args()
    for name in options.names:
        torch.manual_seed(0)
        model = BUILDERS[name](not options.random)
        folder = options.folder / name
        for index, sample in enumerate(model.samples):
            (folder / str(index)).mkdir(parents=True, exist_ok=True)
            for key, tensor in sample.items():
                np.save(folder / str(index) / f"{key}.npy", tensor.numpy())
        write_model(name, model, folder / "model.onnx", not options.random)
        print(f"wrote {folder}", flush=True)


if __name__ == "__main__":
    main()
