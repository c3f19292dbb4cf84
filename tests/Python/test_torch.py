"""Calls under torch.compile, tracing and autograd."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import moegen

ROUTER = moegen.Router(experts=8, top_k=2)
COUNTER = moegen.Router(experts=8, top_k=2, count_load=True, sort="blocks")
GATE = moegen.Gate(experts=8, hidden_size=8, hidden_dtype=torch.float16)
SORTER = moegen.Sorter(experts=8, top_k=2, sort="ragged")
ACTIVATION = moegen.Activation(width=4, formula="clamped_silu", dtype=torch.float32)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def everything(logits, load, buffer):
    """Each kind of kernel, and each way through the ops."""
    routes = ROUTER(GATE(logits.half(), logits[:1].half().repeat(8, 1).tril()), scale=2.5)
    ROUTER(logits, out=(buffer[0].view(-1, 2), routes.ids))
    ACTIVATION(logits, limit=0.5, out=buffer[1:].view(-1, 4))
    return *routes, *SORTER(routes.ids, routes.weights), *COUNTER(logits, load=load, block_size=4), ACTIVATION(logits)


def arguments(device, rows):
    return torch.randn(rows, 8, device=device), torch.ones(8, device=device).int(), torch.zeros(3, rows * 2).to(device)


def test_compiles_once_as_one_graph(device):
    # Inductor takes a minute to compile for the CPU.
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend=backend)
    # On both sides of the point where the slots outnumber the experts.
    for rows, stance in ((9, "default"), (3, "fail_on_recompile"), (40, "fail_on_recompile")):
        given = arguments(device, rows)
        torch._dynamo.mark_static(given[0], 1)
        copies = [tensor.clone() for tensor in given]
        with torch.compiler.set_stance(stance):
            assert_close(compiled(*given), everything(*copies), rtol=0, atol=0)
        assert_close(given, copies, rtol=0, atol=0)


def test_numbers_may_change_between_compiled_calls(device):
    def route(logits, load, scale, block_size):
        return tuple(COUNTER(logits, load=load, scale=scale, block_size=block_size))

    compiled = torch.compile(route, fullgraph=True, backend="aot_eager")
    logits, load, _ = arguments(device, 5)
    for numbers in ((1.5, 2), (2.5, 4), (3.5, 16)):
        assert_close(compiled(logits, load, *numbers), route(logits, load, *numbers))


def test_an_exported_call_needs_no_kernel_object(device, tmp_path, monkeypatch):
    class Layer(torch.nn.Module):
        def forward(self, logits):
            return ROUTER(logits).ids

    logits = torch.randn(5, 8, device=device)
    torch.export.save(torch.export.export(Layer(), (-logits,)), tmp_path / "layer.pt2")
    monkeypatch.setattr("moegen._entry._entries", {})  # as in a new process
    assert_close(torch.export.load(tmp_path / "layer.pt2").module()(logits), ROUTER(logits).ids)


@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_tracing_records_the_call(device, mode):
    graph = make_fx(lambda logits: ROUTER(logits).ids, tracing_mode=mode)(torch.randn(3, 8, device=device))
    logits = torch.randn(5, 8, device=device)
    assert_close(graph(logits), ROUTER(logits).ids)


def test_opcheck(device):
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "moegen":
                calls.append((op, args))
            return op(*args, **(kwargs or {}))

    with Recorder():
        everything(*arguments(device, 5))
    assert {op for op, _ in calls} == {torch.ops.moegen.run.default, torch.ops.moegen.run_into.default}
    for op, args in calls:
        torch.library.opcheck(op, args)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("counts", [False, True])
def test_a_call_that_needs_a_gradient_gives_the_same_and_counts_once(device, compiled, counts):
    logits, load, _ = arguments(device, 5)

    def route(logits):
        return (COUNTER(logits, load=load, block_size=4) if counts else ROUTER(logits)).weights

    weights = (torch.compile(route, fullgraph=True, backend="aot_eager") if compiled else route)(
        logits.clone().requires_grad_()
    )
    assert_close(weights.detach(), ROUTER(logits).weights)
    weights.sum().backward()
    assert load.sum() == 8 + 10 * counts


def test_out_and_tangents_cannot_go_with_gradients(device):
    logits = torch.nn.Parameter(torch.randn(5, 8, device=device))
    with torch.no_grad():
        out = ROUTER(logits, out=ROUTER(logits))
    with pytest.raises(moegen.Error, match="out= cannot go with"):
        ROUTER(logits, out=out)
    with forward_ad.dual_level(), pytest.raises(moegen.Error, match="logits has a tangent"):
        ROUTER(forward_ad.make_dual(logits.detach(), torch.ones_like(logits)))


def test_autograd_notices_that_out_was_overwritten(device):
    logits = torch.randn(5, 8, device=device)
    out = ROUTER(logits)
    loss = (torch.ones(2, device=device, requires_grad=True) * out.weights).sum()
    ROUTER(-logits, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no torch.jit.trace")
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*:DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_jit_trace_records_the_call(device):
    logits = torch.randn(4, 8, device=device)
    traced = torch.jit.trace(lambda given: ROUTER(given).ids, logits)
    assert torch.equal(traced(-logits), ROUTER(-logits).ids)


def test_results_are_outputs_and_other_tuples_are_not(device):
    routes = ROUTER(torch.randn(4, 8, device=device))
    assert isinstance(routes, moegen.Outputs)
    assert not isinstance(tuple(routes), moegen.Outputs)
