"""What only a GPU can show of the gate: its bits in every batch, and its blocks' waits for each other."""

import pytest
import torch

import moegen

pytestmark = pytest.mark.gpu

DEEPSEEK = {"hidden_size": 7168, "constant_tables": True}
ONE_LAUNCH = "gate-experts16-rows8-warps8-fused+rank-rows1+sort-threads256-tiles32-recount-few16"
THREE_LAUNCHES = "gate-experts16-rows8-warps8+rank-rows1+sort-threads256-tiles32-recount"


def normal(*shape, deviation=1.0, dtype=torch.bfloat16):
    return (torch.randn(shape, device="cuda") * deviation).to(dtype)


@pytest.mark.parametrize(
    ("model", "size", "dtype"), [("deepseek-v3", 7168, torch.bfloat16), ("afmoe", 2048, torch.float32)]
)
def test_an_invariant_row_has_the_same_bits_alone_and_in_any_batch(model, size, dtype):
    router = moegen.Router.from_model(model, hidden_size=size, gate_dtype=dtype, batch_invariant=True)
    experts = router.spec["experts"]
    hidden = normal(16384, size)
    tables = {
        "gate_weights": normal(experts, size, deviation=size**-0.5, dtype=dtype),
        "bias": normal(experts, deviation=0.1, dtype=torch.float32),
    }
    whole = router(hidden=hidden, **tables)
    for rows in sorted({2**power + extra for power in range(14) for extra in (0, 1)}):
        for first in (0, len(hidden) - rows):
            some = router(hidden=hidden[first : first + rows], **tables)
            assert torch.equal(some.ids, whole.ids[first : first + rows]), rows
            assert torch.equal(some.weights, whole.weights[first : first + rows]), rows


@pytest.mark.parametrize("beside_a_busy_stream", [False, True])
def test_a_million_chained_launches_give_no_wrong_word(beside_a_busy_stream):
    launches, replays = 1000, 50 if beside_a_busy_stream else 1000
    fused, apart = (
        moegen.Router.from_model("deepseek-v3", sort="blocks", schedule=name, **DEEPSEEK).prepare()
        for name in (ONE_LAUNCH, THREE_LAUNCHES)
    )
    tables = {"gate_weights": normal(256, 7168, deviation=0.02), "bias": normal(256, dtype=torch.float32) / 10}
    # Neighbouring launches have other rows, and another count of them.
    batches = [normal(1 + index * 7 % 16, 7168) for index in range(launches)]
    expected = [apart(hidden=batch, block_size=16, **tables) for batch in batches]
    wanted = torch.cat([tensor.view(torch.int32).flatten() for routes in expected for tensor in routes])
    words = torch.empty_like(wanted)
    pieces = iter(words.split([tensor.numel() for routes in expected for tensor in routes]))
    outs = [tuple(next(pieces).view(tensor.dtype).view_as(tensor) for tensor in routes) for routes in expected]

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for batch, out in zip(batches, outs, strict=True):
            fused(hidden=batch, block_size=16, out=out, **tables)
    busy, matrix = torch.cuda.Stream(), normal(4096, 4096)
    wrong = torch.zeros((), dtype=torch.int64, device="cuda")
    torch.cuda.synchronize()
    for _ in range(replays):
        with torch.cuda.stream(busy):
            for _ in range(20 if beside_a_busy_stream else 0):
                matrix @ matrix
        words.fill_(-7)
        graph.replay()
        wrong += (words != wanted).sum()
    assert wrong == 0
