"""Runs devplan at changing sizes while PyTorch's threads wait for the card, allocate and capture.

Neither side may fail or get a wrong result. It needs PyTorch and a GPU.
"""

import sys
import threading
import time
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from devplan_runtime import Program
from test_exchange import FOLDER, HAS_GPU, compiled, torch

SECONDS = 4

# cuDNN, with groups so that it may use streams of its own, then generated kernels and cuBLASLt.
# The arguments are on the host, so that the callers ask nothing of PyTorch's card.
NETWORK = """
def @main(%x {virtual_device="cpu"}: Tensor[(?, 64, 14, 14), float32],
          %filter {virtual_device="cpu"}: Tensor[(64, 16, 3, 3), float32],
          %w {virtual_device="cpu"}: Tensor[(256, 196), float32], virtual_device="cpu") {
  %0 = on_device(nn.conv2d(%x, %filter, padding=[1, 1], groups=4), virtual_device="cuda:0");
  %1 = on_device(reshape(tanh(%0), newshape=[-1, 196]), virtual_device="cuda:0");
  on_device(nn.softmax(nn.dense(%1, %w)), virtual_device="cuda:0")
}
"""

# CUDA forbids waiting for the card while PyTorch captures, so the neighbours take turns at those.
TURN = threading.Lock()


def synchronise() -> None:
    with TURN:
        torch.cuda.synchronize()


def allocate() -> None:
    with TURN:
        assert torch.ones(1 << 22, device="cuda").sum().item() == 1 << 22
        torch.cuda.empty_cache()


def capture() -> None:
    with TURN:
        count = torch.zeros(1, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="global"):
            for _ in range(20):
                count += 1
                time.sleep(0.001)
        graph.replay()
        assert count.item() == 20
        del graph


def call_devplan() -> None:
    """Each new size is timed, launched, recorded and replayed. Then the device is closed."""
    program = Program(compiled(NETWORK, "cuda:0"))
    weights, w = torch.randn(64, 16, 3, 3) / 12, torch.randn(256, 196) / 14
    for batch in torch.randint(1, 48, (6,)).tolist():
        x = torch.randn(batch, 64, 14, 14)
        features = torch.nn.functional.conv2d(x, weights, padding=1, groups=4).tanh()
        expected = (features.reshape(-1, 196) @ w.T).softmax(-1)
        results = [program(x, weights, w)[0] for _ in range(4)]
        for result in results:
            torch.testing.assert_close(torch.from_dlpack(result), expected, rtol=1e-4, atol=1e-7)


class BesidePyTorch(unittest.TestCase):
    def run_beside(self, *neighbours: Callable[[], None]) -> None:
        compiled(NETWORK, "cuda:0")
        allocate()
        deadline = time.monotonic() + SECONDS
        done = threading.Event()

        def repeat(action: Callable[[], None], is_over: Callable[[], bool]) -> int:
            count = 0
            while not is_over():
                action()
                count += 1
                time.sleep(0)
            return count

        with ThreadPoolExecutor(2 + len(neighbours)) as pool:
            others = [pool.submit(repeat, action, done.is_set) for action in neighbours]
            callers = [
                pool.submit(repeat, call_devplan, lambda: time.monotonic() > deadline)
                for _ in range(2)
            ]
            try:
                counts = [caller.result() for caller in callers]
            finally:
                done.set()
            counts += [other.result() for other in others]
        self.assertGreater(min(counts), 0)

    def test_threads_that_synchronise(self) -> None:
        self.run_beside(torch.cuda.synchronize, torch.cuda.synchronize)

    def test_a_thread_that_allocates(self) -> None:
        self.run_beside(allocate)

    def test_a_thread_that_captures(self) -> None:
        self.run_beside(capture)

    def test_all_of_them(self) -> None:
        self.run_beside(synchronise, allocate, capture)


if __name__ == "__main__":
    if not HAS_GPU:
        print("1..0 # SKIP PyTorch has no GPU")
        sys.exit(77)  # what CTest takes for a skip
    with FOLDER:
        unittest.main(verbosity=2)
