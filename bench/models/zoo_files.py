"""The zoo's networks and inputs for a device, and a folder that keeps their ONNX exports."""

import multiprocessing
from dataclasses import dataclass
from pathlib import Path

import torch
from architectures import Architecture
from export import write_model
from zoo import HELD_OUT, NETWORKS

ALL = NETWORKS | HELD_OUT


@dataclass
class Zoo:
    folder: Path
    on: str  # "cpu" for float32, or "cuda" for float16

    def build(self, name: str) -> torch.nn.Module:
        torch.manual_seed(0)
        module = ALL[name].build().eval().requires_grad_(False)
        return module.half() if self.on == "cuda" else module

    def sample(self, name: str, batch: int) -> torch.Tensor:
        torch.manual_seed(batch)
        x = ALL[name].sample(batch)
        return x.half() if self.on == "cuda" and x.is_floating_point() else x

    def source(self, name: str) -> Path:
        return self.folder / self.on / name / "model.onnx"

    def export(self, name: str) -> None:
        network, source = ALL[name], self.source(name)
        source.parent.mkdir(parents=True, exist_ok=True)
        unknown = {"x": {0: "batch", 1: "length"} if network.has_length else {0: "batch"}}
        samples = [{"x": self.sample(name, 2)}]
        model = Architecture(self.build(name), samples, ["y"], unknown, network.traced)
        write_model(name, model, source, pretrained=False)
        source.with_name("exported").touch()

    def export_missing(self, names: list[str], jobs: int = 1) -> None:
        missing = [x for x in names if not self.source(x).with_name("exported").exists()]
        if jobs == 1:
            for name in missing:
                self.export(name)
            return
        with multiprocessing.get_context("spawn").Pool(jobs, torch.set_num_threads, [1]) as pool:
            pool.map(self.export, missing, chunksize=1)
