"""The benchmark of training, on the CPU. Its entrants are threads, so that they see the fake GPU."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import bench_gpu
import pytest
import torch

from bench import report, training
from bench.harness import results
from bench.peers.training import torchtitans


def taking(microseconds, **changes):
    """torchtitan's rule with `changes` to the spec, which adds `microseconds` to a step."""

    def bind(spec, bias):
        def forward(logits):
            bench_gpu.CLOCK.us += microseconds
            return torchtitans(spec | changes, bias)(logits)

        return forward

    return bind


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setattr(training, "ProcessPoolExecutor", lambda workers, _: ThreadPoolExecutor(workers))
    monkeypatch.setattr(training, "COLD_BYTES", 0)
    monkeypatch.setattr(torch, "compile", lambda forward, dynamic: forward)
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def with_peers(**peers):
        monkeypatch.setattr(training, "PEERS", peers)
        monkeypatch.setattr(training, "MODELS", {"qwen3-moe": tuple(peers)})
        with mock.patch.object(torch.cuda, "is_available", lambda: True):
            status = training.main(["--rows", "4", "--output", str(tmp_path / "new")])
        return status, results.load(tmp_path / "new/training.json"), (tmp_path / "new/training.md").read_text()

    with bench_gpu.installed(monkeypatch):
        yield with_peers


def test_times_and_peaks_are_saved_and_can_be_reported_again(run, tmp_path):
    status, saved, markdown = run(slow=taking(2), missing=mock.Mock(side_effect=ImportError("no such package")))
    (cell,) = saved["cells"]
    assert (status, saved["version"], saved["finished"], cell["floor_us"]) == (0, 2, True, 1.5)
    assert [(each["name"], each["variant"], each.get("median_us")) for each in cell["timings"]] == [
        (name, variant, microseconds)
        for name, microseconds in (("moe-gen", 1), ("slow", 3), ("missing", None))
        for variant in ("eager", "compiled")
    ]
    assert "| qwen3-moe | 4 | slow, compiled | 3.00 | 2.00 | 2.0 |" in markdown
    assert "missing left out 2 times, first at training, qwen3-moe, 4 rows, eager: ImportError: no such" in markdown
    (tmp_path / "new/training.md").unlink()
    report.main([str(tmp_path / "new/training.json")])
    assert (tmp_path / "new/training.md").read_text() == markdown


@pytest.mark.parametrize(
    ("peers", "miss"),
    [
        ({"near": taking(1)}, "2.0 times as fast as the fastest peer, and not 2.5"),
        ({"wrong": taking(2, scale=2)}, "wrong, eager, has other gradients in 100% of the rows"),
        ({}, "there is nothing to compare"),
    ],
)
def test_a_missed_target_fails_the_command(run, peers, miss):
    status, _, markdown = run(**peers)
    assert status == 1
    assert f"Missed: {miss} (training, qwen3-moe, 4 rows)" in markdown


def test_a_step_that_waits_for_the_device_is_timed_in_no_graph(run, monkeypatch):
    modes = [0]

    def waiting(spec, bias):
        def forward(logits):
            if modes[-1] == "error":
                raise RuntimeError("called a synchronizing CUDA operation")
            return taking(4)(spec, bias)(logits)

        return forward

    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)
    assert "| waiting, eager, in no graph | 4.00 |" in run(waiting=waiting)[2]
