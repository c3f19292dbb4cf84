"""Streams, CUDA graphs and tuning, which only a GPU has."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

import moegen

pytestmark = pytest.mark.gpu


def test_a_call_waits_its_turn_on_the_current_stream():
    router = moegen.Router(experts=8, top_k=2)
    logits, later = torch.zeros(64, 8, device="cuda"), torch.randn(64, 8, device="cuda")
    expected = router(later)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        routes = router(logits.copy_(later))
    torch.cuda.synchronize()
    assert_close(routes, expected)


def test_threads_and_streams_share_no_workspace():
    sorter = moegen.Sorter(experts=64, top_k=4)
    batches = [torch.randint(64, (20000, 4), dtype=torch.int32, device="cuda") for _ in range(4)]
    expected = [sorter(ids, block_size=16) for ids in batches]
    torch.cuda.synchronize()

    def sort_often(ids):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)  # so that the streams' queues fill, and then run together
            return [sorter(ids, block_size=16) for _ in range(20)]

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(sort_often, batches))
    torch.cuda.synchronize()
    assert_close(results, [[one] * 20 for one in expected])


def test_a_graph_replays_with_other_valid_rows():
    router = moegen.Router(experts=8, top_k=2, guard="count", hidden_size=32, sort="ragged").prepare()
    activation = moegen.Activation(width=16).prepare()
    hidden, weights = (torch.randn(rows, 32, dtype=torch.bfloat16, device="cuda") for rows in (40, 8))
    valid_rows, out = torch.tensor([40], dtype=torch.int32, device="cuda"), hidden.new_zeros(40, 16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        routes = router(hidden=hidden, gate_weights=weights, valid_rows=valid_rows)
        activation(hidden, valid_rows, out=out)
    for count in (40, 7, 0):
        hidden.normal_()
        valid_rows.fill_(count)
        out.zero_()
        graph.replay()
        assert routes.routed_rows.item() == 2 * count
        assert_close(routes, router(hidden=hidden, gate_weights=weights, valid_rows=valid_rows))
        assert_close(out[:count], activation(hidden)[:count])
        assert not out[count:].any()


def test_a_first_use_in_a_capture_is_refused_and_the_capture_survives():
    unprepared = moegen.Router(experts=8, top_k=2, scale=1.2345)  # a spec that no other test prepares
    prepared, logits = moegen.Router(experts=8, top_k=2).prepare(), torch.randn(4, 8, device="cuda")
    distributions = moegen.Distributions(8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in (lambda: unprepared(logits), unprepared.prepare, prepared.tune, lambda: distributions.set("real")):
            with pytest.raises(moegen.Error, match="during a CUDA graph capture"):
                call()
        routes = prepared.prepare()(logits)
    graph.replay()
    assert_close(routes.ids, unprepared(logits).ids)


def test_a_graph_draws_afresh_and_follows_the_distribution():
    router, distributions = moegen.Router(experts=6, top_k=2, select="sample").prepare(), moegen.Distributions(6)
    logits = torch.zeros(300, 6, device="cuda")
    distributions.advance()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ids = router(logits, **distributions.bind(0)).ids
        distributions.advance()
    graph.replay()
    first = ids.clone()
    graph.replay()
    assert not torch.equal(first, ids)
    distributions.set_layer(0, [0, 1, 0, 1, 0, 0])
    graph.replay()
    assert ids.unique().tolist() == [1, 3]


def test_torch_compile_captures_graphs():
    router = moegen.Router(experts=8, top_k=2, sort="ragged")
    compiled = torch.compile(lambda logits: tuple(router(logits * 2)), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        logits = torch.randn(500, 8, device="cuda")
        assert_close(compiled(logits), tuple(router(logits * 2)))


def test_tuning_saves_a_record_and_changes_no_result(tmp_path, monkeypatch):
    monkeypatch.setenv("MOEGEN_CACHE_DIR", str(tmp_path))
    router, logits = moegen.Router(experts=12, top_k=3), torch.randn(16, 12, device="cuda")
    before, lines = router(logits), []
    router.tune(rows=[16], budget_seconds=1, progress=lines.append)
    assert lines
    assert list(tmp_path.rglob("*.json"))
    assert_close(router(logits), before, rtol=0, atol=0)
