"""The sort's layouts, beside the code that reads them or that makes them otherwise."""

import importlib.util
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import moegen

TABLES = {"sort": "ragged", "sort_positions": True, "sort_block_tables": True}


def random_ids(device, rows, experts, top_k):
    return torch.rand(rows, experts, generator=torch.Generator().manual_seed(rows)).topk(top_k).indices.int().to(device)


@pytest.fixture
def triton_routing(monkeypatch):
    """The installed one, or else the copy in vLLM."""
    if importlib.util.find_spec("triton_kernels") is None and (vllm := importlib.util.find_spec("vllm")):
        monkeypatch.setattr(sys, "path", [*sys.path, str(Path(vllm.origin).with_name("third_party"))])
    return pytest.importorskip("triton_kernels.routing", reason="triton_kernels 3.5 is not installed")


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.parametrize("layout", ["ragged", "aligned"])
def test_grouped_mm_takes_the_offsets(device, layout, rows):
    ids = random_ids(device, rows, 6, 2)
    hidden = torch.randint(-2, 3, (rows, 16), device=device).bfloat16()
    weights = torch.randint(-2, 3, (6, 8, 16), device=device).bfloat16()
    sorter = moegen.Sorter(experts=6, top_k=2, sort=layout, sort_positions=True)
    order = sorter(ids, ids.float()) if layout == "ragged" else sorter(ids, block_size=16)
    dispatched = hidden.new_zeros(len(order[0] if layout == "aligned" else order.gather), 16)
    dispatched[order.positions] = hidden[:, None]
    projected = torch._grouped_mm(dispatched, weights.mT, order.offsets[1:])
    assert torch.equal(projected[order.positions], (weights[ids] * hidden[:, None, None]).sum(-1))


def test_aligned_rows_name_their_experts(device):
    ids = random_ids(device, 70, 16, 3)
    order = moegen.Sorter(experts=16, top_k=3, sort="aligned")(ids, block_size=128)
    assert len(order.m_indices) == 18 * 128
    assert torch.equal(order.m_indices[order.positions], ids)
    assert (order.m_indices >= 0).sum() == ids.numel()
    assert torch.equal(order.ends, order.offsets[:-1] + ids.flatten().bincount(minlength=16))
    assert not (order.offsets % 128).any()


def test_masked_keeps_a_ranks_own_slots_up_to_the_capacity(device):
    sorter = moegen.Sorter(experts=4, top_k=2, sort="masked", sort_map="drop", sort_local_experts=2)
    ids, expert_map = (
        torch.tensor(x, dtype=torch.int32, device=device) for x in ([[3, 0], [2, 3], [3, 1]], [-1, -1, 0, 1])
    )
    assert [part.tolist() for part in sorter(ids, None, expert_map, capacity=2)] == [
        [1, 2],
        [[2, -1], [0, 3], [-1, -1]],
    ]
    with pytest.raises(moegen.InputError, match="capacity is missing"):
        sorter(ids, None, expert_map)
    with pytest.raises(moegen.InputError, match="capacity must be from 1 to"):
        sorter(ids, None, expert_map, capacity=2**30)


@pytest.mark.parametrize("rows", [0, 2, 3000])
def test_ranks_counts_rows_as_deepep_does(device, rows):
    logits = torch.randn(rows, 64, device=device)
    routes = moegen.Router(experts=64, top_k=6, ids_dtype=torch.int64, sort="ranks", sort_ranks=16)(logits)
    in_rank = torch.zeros(rows, 16, dtype=torch.bool, device=device).scatter_(1, routes.ids // 4, True)
    assert_close(routes.in_rank, in_rank)
    assert_close(routes.rank_counts.long(), in_rank.sum(0))
    assert_close(routes.node_counts.long(), in_rank.view(rows, 2, 8).any(2).sum(0))
    assert_close(routes.counts.long(), routes.ids.flatten().bincount(minlength=64))


def test_block_tables_of_no_rows(device):
    routes = moegen.Router(experts=8, top_k=2, **TABLES)(torch.empty(0, 8, device=device))
    assert routes.block_map.shape == (4, 0)
    assert routes.block_offsets.tolist() == [[0] * 9] * 4


def test_triton_kernels_routing_needs_the_tables(device):
    routes = moegen.Router(experts=8, top_k=2, sort="ragged")(torch.randn(3, 8, device=device))
    with pytest.raises(moegen.InputError, match="sort_block_tables"):
        moegen.triton_kernels_routing(routes)


@pytest.mark.parametrize("rows", [1, 8, 9, 700])
def test_triton_kernels_makes_the_same_objects(device, triton_routing, rows, monkeypatch):
    logits = torch.randn(rows, 32, device=device) + torch.linspace(0, 3, 32, device=device)
    routes = moegen.Router(experts=32, top_k=4, **TABLES)(logits)
    data, gather, scatter = moegen.triton_kernels_routing(routes)
    # Its plain version asks a GPU's driver for the vendor, and counts integers in a way that only a GPU can.
    monkeypatch.setattr(triton_routing, "is_hip", lambda: False)
    monkeypatch.setattr(torch, "histc", lambda ids, bins, **_: ids.bincount(minlength=bins))
    their_data, *their_indices = triton_routing.routing_torch(logits, 4, expt_indx=routes.ids)
    assert_close([vars(gather), vars(scatter)], [vars(indices) for indices in their_indices])
    assert_close(vars(data.expt_data), vars(their_data.expt_data))
    assert_close(data.gate_scal, their_data.gate_scal)
    assert (data.n_expts_tot, data.n_expts_act) == (32, 4)


@pytest.mark.gpu
def test_triton_kernels_multiplies_by_our_objects(triton_routing):
    matmul = importlib.import_module("triton_kernels.matmul_ogs").matmul_ogs
    routes = moegen.Router(experts=32, top_k=4, **TABLES)(torch.randn(100, 32, device="cuda"))
    data, gather, scatter = moegen.triton_kernels_routing(routes)
    hidden = torch.randn(100, 128, device="cuda").bfloat16()
    weights = (torch.randn(32, 128, 128, device="cuda") / 11).bfloat16()
    ours = matmul(hidden, weights, None, data, gather_indx=gather, scatter_indx=scatter, gammas=data.gate_scal)
    expected = torch.einsum("rh,rkhn,rk->rn", hidden.float(), weights[routes.ids].float(), routes.weights)
    assert_close(ours.float(), expected, rtol=2**-6, atol=2**-6)
