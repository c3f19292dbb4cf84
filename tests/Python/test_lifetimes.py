"""Memory that moe-gen takes for a call outlives that call's kernels, whatever the next kernel does before its wait."""

import gc
import time

import pytest
import torch

import moegen
import moegen.vllm
from moegen._engines.routing import Routing


@pytest.fixture(scope="module")
def scribble():
    """Launches early, and writes all over fresh memory of these sizes before it waits."""
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("this GPU has no PDL")
    import triton
    import triton.language as tl

    @triton.jit
    def write_then_wait(scratch, count):
        for _ in range(100):
            for first in range(tl.program_id(0) * 256, count, 8 * 256):
                at = first + tl.arange(0, 256)
                tl.store(scratch + at, 0x7F000000 - 0x1000000 * (at % 7), at < count)
                tl.debug_barrier()
        tl.extra.cuda.gdc_wait()

    def launch(words):
        write_then_wait[(8,)](torch.empty(words, dtype=torch.int32, device="cuda"), words, launch_pdl=True)

    return launch


def a_gate():
    gate = moegen.Gate(experts=256, hidden_size=7168, constant_tables=True)
    hidden, weights = (torch.randn(rows, 7168, device="cuda").bfloat16() for rows in (1, 256))
    return lambda: (gate(hidden, weights),), 4096


def a_router_with_a_gate():
    router = moegen.Router(experts=256, top_k=8, hidden_size=7168)
    hidden, weights = (torch.randn(rows, 7168, device="cuda").bfloat16() for rows in (1, 256))
    return lambda: tuple(router(hidden=hidden, gate_weights=weights)), 4096


def a_cast_bias():
    logits, bias = torch.randn(2, 256, device="cuda"), torch.randn(256, device="cuda").bfloat16()
    return lambda: moegen.vllm.grouped_topk(logits, logits, 8, True, 8, 4, "sigmoid", 1.0, bias), 256


@pytest.mark.gpu
@pytest.mark.parametrize("make", [a_gate, a_router_with_a_gate, a_cast_bias])
def test_the_next_kernel_is_not_given_memory_that_is_in_use(make, scribble):
    call, words = make()
    expected = call()
    scribble(words)
    graph, results = torch.cuda.CUDAGraph(), []
    with torch.cuda.graph(graph):
        for _ in range(100):
            results.append(call())
            scribble(words)
    graph.replay()
    torch.cuda._sleep(100_000_000)  # so that the eager launches queue up, and then overlap
    for _ in range(100):
        results.append(call())
        scribble(words)
    assert sum(not all(map(torch.equal, result, expected)) for result in results) == 0


def captured(call):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [call() for _ in range(50)]
    return graph, results


@pytest.mark.gpu
def test_graphs_that_replay_together_share_no_workspace():
    calls = [a_gate()[0] for _ in range(2)]
    expected = [call()[0] for call in calls]
    graphs = [captured(call) for call in calls]
    torch.cuda.synchronize()
    for graph, _ in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            graph.replay()
    torch.cuda.synchronize()
    for (_, results), logits in zip(graphs, expected, strict=True):
        assert all(torch.equal(result[0], logits) for result in results)


@pytest.mark.gpu
def test_a_destroyed_graph_gives_its_workspace_back():
    gate = moegen.Gate(experts=4096, hidden_size=2048).prepare()  # which takes 32 MiB for 64 rows
    hidden, weights = (torch.randn(rows, 2048, device="cuda").bfloat16() for rows in (64, 4096))
    out = gate(hidden, weights)

    def free_after(graphs):
        for _ in range(graphs):
            captured(lambda: gate(hidden, weights, out=out))[0].replay()
            gc.collect()
            torch.cuda.synchronize()
            time.sleep(0.01)  # the driver tells of a graph's end from a thread of its own
        return torch.cuda.mem_get_info()[0]

    assert free_after(2) - free_after(20) < 10 * (16 << 20)


def test_a_callers_own_workspace_serves_and_is_checked(device):
    gate = moegen.Gate(experts=64, hidden_size=2048)
    hidden, weights = (torch.randn(rows, 2048).bfloat16().to(device) for rows in (100, 64))
    workspace = torch.zeros(gate.workspace_bytes(100), dtype=torch.uint8, device=device)
    assert torch.equal(gate(hidden, weights, workspace=workspace), gate(hidden, weights))
    assert device == "cpu" or workspace.any()
    for wrong, words in ((workspace[:16], "must hold"), (workspace.view(torch.int32), "vector of torch.uint8")):
        with pytest.raises(moegen.InputError, match=words):
            gate(hidden, weights, workspace=wrong)


def test_a_router_that_reads_a_temporary_lets_no_kernel_start_early():
    logits, bias, count = torch.zeros(1, 8), torch.zeros(8), torch.ones(1, dtype=torch.int32)
    lasting = [{"bias": bias}, {"valid_rows": count}]
    made = [{"bias": bias.half()}, {"bias_vl": bias, "image_token_lo": 1}, {"valid_rows": count.long()}]
    waits = [Routing(logits, 2, "sigmoid", True, **tensors).spec.pdl for tensors in lasting + made]
    assert waits == [True, True, False, False, False]


def test_so_does_one_whose_outputs_are_dropped():
    make = moegen.vllm._custom._make
    assert make("{}", 8, torch.float32, 2, True).spec["pdl"]
    assert not make('{"logical_ids": true}', 8, torch.float32, 2, True).spec["pdl"]
