"""How MOEGEN_PLUGIN=check counts and reports, with no engine."""

import logging
import subprocess
import sys

import pytest
import torch
from engine_checks import normal, some_bias
from torch.utils._python_dispatch import TorchDispatchMode

import moegen.vllm
from moegen._engines import check, kernels
from moegen._engines.check.routes import same_routes
from moegen._engines.check.slots import same_blocks
from moegen._engines.check.tally import Tally, Verdict
from moegen._engines.check.values import close
from moegen._engines.gate import ServedGate
from moegen._engines.routing import Routing


@pytest.fixture
def log(checked):
    check.start("vllm")
    return checked


class Gate:
    """A served gate whose engine can be made wrong once it has passed the probe."""

    def __init__(self, device, is_invariant=False):
        self.part, self.calls = ServedGate(), 0
        self.part.is_invariant = is_invariant
        self.hidden, self.weights = normal(3, 64, device=device).bfloat16(), normal(8, 64, device=device).bfloat16()
        self.factors = torch.ones(64, 1, device=device)

    def engine(self, hidden):
        self.calls += 1
        return hidden.float() @ self.weights.float().T * self.factors[: len(hidden)]

    def __call__(self, hidden=None):
        return self.part.logits(self.hidden if hidden is None else hidden, self.weights, torch.float32, self.engine)


def test_without_check_the_engine_runs_only_for_the_probe(device):
    gate = Gate(device)
    for _ in range(3):
        gate()
    assert gate.calls == 1


def test_a_difference_is_a_warning_and_moegens_result_is_served(log, device):
    gate = Gate(device)
    with torch.inference_mode():
        first = gate()
    check.after_step()
    assert log.latest().startswith("moe-gen's check found no real difference from the engine so far. Gate: 1 call, 3 r")
    gate.factors[1] = 2
    assert torch.equal(gate(), first)
    check.after_step()
    assert log.latest() == (
        "moe-gen's check found 1 real difference from the engine so far, and moe-gen's results were served. "
        "Gate: 2 calls, 6 rows, 1 real difference, worst error 0.5."
    )
    log.latest()  # there is no news
    gate.factors[1] = 1
    gate()
    check.after_step()
    assert log.counts("Gate") == [3, 9, 1, 0.5]
    gate()
    check._report.end()
    assert "in this run" in log[-1][1]
    assert "4 calls" in log[-1][1]
    assert [level for level, _ in log] == [logging.INFO, logging.WARNING, logging.INFO, logging.WARNING]


def test_calls_that_are_the_engines_or_empty_are_not_counted(log, device):
    gate = Gate(device)
    gate(gate.hidden.double())
    gate(gate.hidden[:0])
    check._report.end()
    assert log[-1][1].strip() == "moe-gen's check compared nothing in this run."


def test_only_live_rows_count_and_a_difference_is_no_tie(log, device):
    flags = torch.tensor([[1, 1, 1, 0], [0, 1, 0, 1], [1, 1, 0, 1]], device=device).bool()
    check.compare("router", flags, Verdict, *flags, torch.tensor([0, 0.25, 0, torch.nan], device=device))
    check.after_step()
    assert "Router: 1 call, 3 rows, 1 near tie, 1 real difference, worst error 0.25." in log.latest()


def test_an_engine_that_raises_stops_nothing_and_is_named_once(log, device, caplog):
    gate = Gate(device)
    want = gate()
    gate.engine = lambda hidden: hidden.view(len(hidden), 7)
    for rows in (2, 3):
        assert torch.equal(gate(gate.hidden[:rows]), want[:rows])
    check.after_step()
    assert log.counts("Gate")[:3] == [1, 3, 0]
    assert log.latest().count("Some gate calls were not compared: checking it raised RuntimeError") == 1
    assert sum("cannot check a gate call" in message for message in caplog.messages) == 1


def test_a_trace_holds_no_comparison_and_the_report_says_so(log, device):
    gate, graphs = Gate(device, is_invariant=True), []
    want = gate()
    torch._dynamo.reset()
    compiled = torch.compile(
        lambda: (gate(), check.after_step())[0], fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert torch.equal(compiled(), want)
    assert "matmul" not in graphs[0].code
    assert "Some gate calls were not compared: torch.compile traces it." in log.latest()


def test_counts_are_neither_made_nor_fetched_in_a_capture(log, device, monkeypatch):
    gate, values = Gate(device), torch.ones(2, 2, device=device)
    gate()
    monkeypatch.setattr(kernels, "is_capturing", lambda _: True)
    check.compare("norm", values, close, values, values, 0.0)
    check.after_step()
    assert log.latest() == (
        f"moe-gen's check compared nothing so far. Some norm calls were not compared: {kernels.IN_CAPTURE}."
    )


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it refuses what waits for the device, and replays ops on the same memory."""

    REFUSED = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "is_nonzero", "lift_fresh")

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op.overloadpacket.__name__
        assert name not in self.REFUSED
        assert not (name.startswith("index") and any(getattr(i, "dtype", 0) is torch.bool for i in _listed(args[1])))
        result = op(*args, **(kwargs or {}))
        if not op.is_view:
            self.ops.append((op, args, kwargs or {}, result))
        return result

    def replay(self):
        for op, args, kwargs, result in self.ops:
            for kept, new in zip(_listed(result), _listed(op(*args, **kwargs)), strict=True):
                kept.copy_(new)


def _listed(value):
    return value if isinstance(value, tuple | list) else [value]


def test_each_replay_counts_its_own_inputs(log, device):
    logits, count = normal(6, 32, device=device), torch.tensor([6], dtype=torch.int32, device=device)
    images = {"bias_vl": some_bias(32, 2, device), "image_token_lo": 3, "token_ids": torch.arange(6, device=device)}
    more = {"groups": 4, "groups_kept": 2, "bias": some_bias(32, device=device), "valid_rows": count, **images}
    routing = Routing(logits, 4, "sigmoid", True, **more)
    routed = routing.run()
    blocks = moegen.vllm.moe_align_block_size(routed[1], 4, 32)
    their_logits, their_routed, their_blocks = logits.clone(), *([t.clone() for t in each] for each in (routed, blocks))

    def step():
        check.compare("gate", logits, close, logits, their_logits, 0.01)
        check.compare("router", logits, same_routes, routing, routed, their_routed)
        check.compare("sort", logits, same_blocks, routed[1], 4, blocks, their_blocks)

    step()
    graph = torch.cuda.CUDAGraph() if device == "cuda" else Tape()
    with torch.cuda.graph(graph) if device == "cuda" else graph:
        step()
    if device == "cuda":
        graph.replay()  # a tape runs as it records
    their_logits[0] *= 2
    their_routed[0][3:] *= 2
    their_blocks[0].masked_fill_(their_blocks[0] == 0, 24)
    count.fill_(5)
    graph.replay()
    graph.replay()
    check.after_step()
    assert "not compared" not in log.latest()
    assert log.counts("Gate") == [4, 24, 2, 0.5]
    assert log.counts("Router") == [4, 22, 0, 4, 0.5]
    assert log.counts("Sort") == [4, 24, 2]


def test_no_tensor_of_a_comparison_is_on_the_host():
    """On the meta device, a tensor on another device is an error, and so is reading a value."""
    logits, ids = torch.empty(6, 32, device="meta"), torch.empty(6, 4, dtype=torch.int32, device="meta")
    more = {"groups": 4, "groups_kept": 2, "valid_rows": ids[0, :1]}
    routed, blocks = (ids.float(), ids), (ids.flatten(), ids[:, 0], ids[0, :1])
    tally = Tally(logits.device)
    tally.add(same_routes(Routing(logits, 4, "softmax", True, **more), routed, routed))
    tally.add(same_blocks(ids, 4, blocks, blocks))
    tally.add(close(logits, logits, 0.01))


WORKER = """
import logging, multiprocessing, os, sys, time
import torch
from moegen._engines import check
from moegen._engines.check import report, values

def work():
    ones = torch.ones(2, 2)
    check.compare("norm", ones, values.close, ones, 2 * ones, 0.01)
    if sys.argv[1] == "killed":
        check.after_step()
        time.sleep(1)
        os._exit(0)

report._INTERVAL_S = 0.05
check.start("sglang")
if sys.argv[1] == "forked":
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
else:
    work()
"""


@pytest.mark.parametrize(
    ("ending", "when"), [("plain", "in this run"), ("forked", "in this run"), ("killed", "so far")]
)
def test_a_process_reports_however_it_ends(ending, when):
    result = subprocess.run([sys.executable, "-c", WORKER, ending], capture_output=True, text=True, check=True)
    (line,) = (line for line in result.stderr.splitlines() if "moe-gen" in line)
    assert f"found 2 real differences from the engine {when}" in line
    assert line.endswith("Norm: 1 call, 2 rows, 2 real differences, worst error 0.5.")
