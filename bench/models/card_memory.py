"""The free memory of the first card, as the driver sees it. NVML reads it without a context."""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.002


class Card:
    def __init__(self) -> None:
        self.nvml = ctypes.CDLL("libnvidia-ml.so.1")
        self.handle = ctypes.c_void_p()
        self.call("nvmlInit_v2")
        self.call("nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(self.handle))

    def call(self, function: str, *arguments: object) -> None:
        if status := self.nvml[function](*arguments):
            raise RuntimeError(f"{function} failed with {status}")

    def free_bytes(self) -> int:
        total_free_used = (ctypes.c_ulonglong * 3)()
        self.call("nvmlDeviceGetMemoryInfo", self.handle, total_free_used)
        return int(total_free_used[1])

    def watch(self, action: Callable[[], Result]) -> tuple[Result, int]:
        """Its result, and how far the free memory fell. Nothing else may be using the card."""
        before = least = self.free_bytes()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(action)
            while not running.done():
                least = min(least, self.free_bytes())
                time.sleep(POLL_SECONDS)
        return running.result(), before - least
