"""Races networks on a GPU with torch.compile for the exact shape, replayed as a CUDA graph.

Compiling takes far longer than timing. So each network has a process, the processes prepare side by
side, and then they race one at a time."""

import multiprocessing
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from pathlib import Path

import devplan
import numpy as np
import torch
from agreement import HALF_TOLERANCE
from compare import as_graph, in_torch
from races import Race, require_agreement
from timing import Function, take_turns
from zoo_files import ALL, Zoo

TURN_SECONDS = 0.05

prepared: dict[int, tuple[Function, Function]] = {}  # in a network's process, for each batch


def compiled_graph(module: torch.nn.Module, x: torch.Tensor) -> Callable[[], torch.Tensor]:
    function = partial(torch.compile(module, dynamic=False), x)
    function()
    return as_graph(function)


def in_devplan(program: devplan.Program, x: torch.Tensor) -> Function:
    call = partial(program, x)
    return Function("devplan", call, lambda: np.asarray(call()[0]))


def prepare(zoo: Zoo, name: str) -> None:
    torch.set_num_threads(1)
    zoo.export_missing([name])
    module = zoo.build(name).cuda()
    program = devplan.load(zoo.source(name), default_device="cuda:0")
    for batch in 1, ALL[name].large_batch:
        x = zoo.sample(name, batch).cuda()
        peer = in_torch("compiled graph", compiled_graph(module, x))
        prepared[batch] = in_devplan(program, x), peer


def save_trace(contestant: Function, path: Path) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        contestant.call()
    profiler.export_chrome_trace(str(path))


def race(name: str, rounds: int, traces: Path | None) -> list[Race]:
    races = []
    for own, peer in prepared.values():
        require_agreement(name, own.result(), peer.result(), HALF_TOLERANCE)
        races.append(Race(name, *take_turns([own, peer], rounds, TURN_SECONDS)))
    if traces:
        for batch, (own, peer) in prepared.items():
            save_trace(own, traces / f"{name}-{batch}-devplan.json")
            save_trace(peer, traces / f"{name}-{batch}-peer.json")
    return races


def race_all(zoo: Zoo, names: list[str], rounds: int, traces: Path | None) -> dict[str, list[Race]]:
    """Each network's races at batch 1 and at its large batch. One that fails is left out."""
    spawn = multiprocessing.get_context("spawn")
    processes = {name: ProcessPoolExecutor(1, spawn) for name in names}
    preparations = {name: each.submit(prepare, zoo, name) for name, each in processes.items()}
    wait(preparations.values())
    races = {}
    for name, process in processes.items():
        error = preparations[name].exception()
        if not error:
            outcome = process.submit(race, name, rounds, traces)
            error = outcome.exception()
        if error:
            traceback.print_exception(error)
        else:
            races[name] = outcome.result()
    for process in processes.values():
        process.shutdown(wait=False)
    return races
