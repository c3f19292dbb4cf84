"""A GPU for the benchmarks' tests: the float64 reference stands in for the kernels, and a counter for the clock."""

import itertools
from contextlib import contextmanager
from types import SimpleNamespace

import torch

import moegen
from bench.harness import inputs, timing
from bench.harness.contender import by_name

CLOCK = SimpleNamespace(us=0.0)


class Event:
    def __init__(self, enable_timing):
        self.us = None

    def record(self):
        self.us = CLOCK.us

    def elapsed_time(self, end):
        return (end.us - self.us) / 1000


def capture(launch, buffers, launches):
    """A replay runs only the last launch. Each launch counts as 1 µs, and whatever that one adds to the clock."""
    outputs = by_name(launch(buffers[-1]))

    def replay():
        start = CLOCK.us
        for name, tensor in by_name(launch(buffers[-1])).items():
            outputs[name].copy_(tensor)
        CLOCK.us = start + launches * (1 + CLOCK.us - start)

    return SimpleNamespace(replay=replay), outputs


@contextmanager
def installed(monkeypatch):
    stand_ins = {
        "Event": Event,
        "Stream": object,
        "set_stream": lambda stream: None,
        "synchronize": lambda: None,
        "empty_cache": lambda: None,
        "set_sync_debug_mode": lambda mode: None,
        "reset_peak_memory_stats": lambda: None,
        "memory_allocated": lambda: 2**20,
        "max_memory_allocated": lambda: 3 * 2**20,
        "get_device_name": lambda: "a fake GPU",
        "get_device_properties": lambda: SimpleNamespace(L2_cache_size=1024),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(
        torch, "mm", lambda a, b, out_dtype=None: a.to(out_dtype or a.dtype) @ b.to(out_dtype or b.dtype)
    )
    monkeypatch.setattr(inputs, "DEVICE", "cpu")
    monkeypatch.setattr(timing, "capture", capture)
    monkeypatch.setattr(timing, "REPLAYS", 1)
    monkeypatch.setattr(timing, "HOST_CALLS", 2)
    # Each reading is 10 µs after the one before, so a call takes 5.
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=itertools.count(0, 1e-5).__next__))
    # A forked worker has none of its parent's threads.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    moegen._native.allow_cpu(True)
    yield
    moegen._native.allow_cpu(False)
    torch.set_num_threads(threads)
