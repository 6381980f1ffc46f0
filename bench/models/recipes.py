"""How each model that people download is fetched or made, and the inputs that it is run on.

A recipe imports its own tools, so a machine that is given the files needs only ONNX Runtime.
"""

import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnx
from agreement import QUANTISED_TOLERANCE, TOLERANCE
from reference import Session
from segments import cut_into_segments, values_at_cuts
from timing import Array

Feed = dict[str, Array]

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

# These two amplify rounding errors, in ONNX Runtime as well: see README.md.
PIPER_TOLERANCE = 1e-3
KOKORO_TOLERANCE = 1e-2


@dataclass
class Recipe:
    """`make` writes the model at a path, in a folder of its own."""

    make: Callable[[Path], None]
    feeds: Callable[[np.random.Generator, Session], dict[str, Feed]]  # by the name of the work
    tolerance: float = TOLERANCE
    for_comparison: Callable[[onnx.ModelProto], None] | None = None  # edits the compared copy


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def run_module(*command: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *command], check=True, stdout=sys.stderr)


def optimised_minilm(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    download(MINILM, "onnx/model.onnx", path)
    optimised = optimize_model(str(path), "bert", num_heads=12, hidden_size=384)
    optimised.save_model_to_file(str(path))


def four_bit_minilm(path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    download(MINILM, "onnx/model.onnx", path)
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=32)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


class Calibration:
    """What ONNX Runtime's quantiser reads its sample inputs from."""

    def __init__(self) -> None:
        self.feeds = (image(np.random.default_rng(seed)) for seed in range(8))

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantised_resnet(form: str, path: Path) -> None:
    import torch
    import torchvision
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
    from safetensors.torch import load_file

    module = torchvision.models.resnet18().eval()
    module.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    sample = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(module, sample, path, input_names=["image"], dynamo=False, opset_version=18)
    quantize_static(
        path, path, Calibration(), QuantFormat[form], activation_type=QuantType.QUInt8
    )


def silero(path: Path) -> None:
    package = importlib.metadata.distribution("silero-vad")
    shutil.copyfile(str(package.locate_file("silero_vad/data/silero_vad.onnx")), path)


def from_optimum(repository: str, task: str, file: str, path: Path) -> None:
    folder = path.parent / "export"
    run_module("optimum.exporters.onnx", "--model", repository, "--task", task, folder)
    (folder / file).rename(path)
    shutil.rmtree(folder)


def from_builder(precision: str, path: Path) -> None:
    cache = path.parent / "cache"
    run_module(
        "onnxruntime_genai.models.builder",
        *("-m", SMOLLM, "-p", precision, "-e", "cpu", "-o", path.parent, "-c", cache),
        *("--extra_options", "hf_token=false"),
    )
    shutil.rmtree(cache, ignore_errors=True)


def demand_full_accuracy(model: onnx.ModelProto) -> None:
    """ONNX Runtime would otherwise round the activations of MatMulNBits to 8 bits."""
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0


def normal(random: np.random.Generator, *shape: int, deviation: float = 1) -> Array:
    return random.normal(0, deviation, shape).astype(np.float32)


def sentences(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    def padded(batch: int, length: int) -> Feed:
        mask = np.ones((batch, length), np.int64)
        mask[1:, length - length // 4 :] = 0
        ids = random.integers(1000, 30000, mask.shape)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}

    return {"128 tokens": padded(1, 128), "3 of 37, padded": padded(3, 37)}


def image(random: np.random.Generator) -> Feed:
    return {"image": normal(random, 1, 3, 224, 224)}


def images(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    return {"1 image": image(random)}


def piper_phonemes(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    """The two scales of noise are 0, since no two runtimes draw the same numbers."""
    feed: Feed = {
        "input": random.integers(3, 60, (1, 40)),
        "input_lengths": np.array([40]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    return {"40 phonemes": feed}


def kokoro_phonemes(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    feed: Feed = {
        "input_ids": np.pad(random.integers(43, 69, (1, 12)), ((0, 0), (1, 1))),
        "style": normal(random, 1, 256, deviation=0.1),
        "speed": np.ones(1, np.float32),
    }
    return {"12 phonemes": feed}


def kokoro_segments(random: np.random.Generator, session: Session) -> dict[str, Feed]:
    feeds = kokoro_phonemes(random, session)
    return {work: feed | values_at_cuts(session.source, feed) for work, feed in feeds.items()}


def sound(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    def chunk(samples: int, rate: int) -> Feed:
        return {
            "input": normal(random, 1, samples, deviation=0.1),
            "state": normal(random, 2, 1, 128, deviation=0.1),
            "sr": np.array(rate),
        }

    return {"16 kHz": chunk(576, 16000), "8 kHz": chunk(288, 8000)}


def text(random: np.random.Generator, session: Session) -> dict[str, Feed]:
    """The cache is that of a real prompt, since a random one makes the model ill conditioned."""
    names = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in ("key", "value")]

    def step(new: int, cache: list[Array]) -> Feed:
        past = cache[0].shape[2]
        return {
            "input_ids": random.integers(100, 40000, (1, new)),
            "attention_mask": np.ones((1, past + new), np.int64),
            "position_ids": np.arange(past, past + new)[None],
            **dict(zip(names, cache, strict=True)),
        }

    empty = [normal(random, 1, 3, 0, 64)] * len(names)
    _, *cache = session.run(step(256, empty))
    return {"prompt of 64": step(64, empty), "token after 256": step(1, cache)}


def transcript(random: np.random.Generator, _: Session) -> dict[str, Feed]:
    def step(new: int, past: int) -> Feed:
        feed: Feed = {
            "input_ids": random.integers(100, 40000, (1, new)),
            "encoder_hidden_states": normal(random, 1, 1500, 384),
            "use_cache_branch": np.array([past > 0]),
        }
        lengths = {"decoder": past, "encoder": 1500 if past else 0}
        for layer, side, part in product(range(4), lengths, ("key", "value")):
            feed[f"past_key_values.{layer}.{side}.{part}"] = normal(random, 1, 6, lengths[side], 64)
        return feed

    return {"first step": step(4, 0), "token after 16": step(1, 16)}


PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
WHISPER = (
    "openai/whisper-tiny",
    "automatic-speech-recognition-with-past",
    "decoder_model_merged.onnx",
)

RECIPES = {
    "minilm-int8": Recipe(
        partial(download, MINILM, "onnx/model_quantized.onnx"), sentences, QUANTISED_TOLERANCE
    ),
    "minilm-optimised": Recipe(optimised_minilm, sentences),
    "minilm-4bit": Recipe(four_bit_minilm, sentences),
    "resnet18-qdq": Recipe(partial(quantised_resnet, "QDQ"), images, QUANTISED_TOLERANCE),
    "resnet18-qlinear": Recipe(partial(quantised_resnet, "QOperator"), images, QUANTISED_TOLERANCE),
    "piper": Recipe(partial(download, *PIPER), piper_phonemes, PIPER_TOLERANCE),
    "kokoro": Recipe(
        partial(download, KOKORO, "onnx/model.onnx"),
        kokoro_segments,
        KOKORO_TOLERANCE,
        for_comparison=cut_into_segments,
    ),
    "kokoro-int8": Recipe(
        partial(download, KOKORO, "onnx/model_quantized.onnx"),
        kokoro_segments,
        QUANTISED_TOLERANCE,
        for_comparison=cut_into_segments,
    ),
    "silero-vad": Recipe(silero, sound),
    "smollm2-optimum": Recipe(
        partial(from_optimum, SMOLLM, "text-generation-with-past", "model.onnx"), text
    ),
    "smollm2-genai": Recipe(partial(from_builder, "fp32"), text),
    "smollm2-genai-int4": Recipe(
        partial(from_builder, "int4"), text, for_comparison=demand_full_accuracy
    ),
    "whisper-decoder": Recipe(partial(from_optimum, *WHISPER), transcript),
}
