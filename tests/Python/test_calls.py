"""Each kind of argument reaches its kernel, and a wrong one is refused. The kernels have their own tests."""

import pickle

import pytest
import torch
from tensors import integers, normal
from torch.testing import assert_close

import moegen


def check_top_2(routes, logits, scale=1.0):
    best = logits.topk(2)
    assert_close(routes.ids.long(), best.indices)
    assert_close(routes.weights, scale * best.values.softmax(-1), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("rows", [0, 1, 5, 3000])
def test_routes(device, rows):
    router, logits = moegen.Router(experts=8, top_k=2), normal(device, rows, 8)
    routes = router(logits)
    check_top_2(routes, logits)
    assert (routes._fields, routes.ids.dtype) == (router.outputs, torch.int32)
    check_top_2(router(logits, scale=3), logits, 3)
    check_top_2(pickle.loads(pickle.dumps(routes)), logits)


def test_out_is_written_and_returned(device):
    router, logits = moegen.Router(experts=8, top_k=2), normal(device, 5, 8)
    out = router(-logits)
    assert router(logits, out=out) is out
    check_top_2(out, logits)
    assert router(-logits, out=list(out)).ids is out.ids
    check_top_2(out, -logits)


def test_views_are_read_in_place(device):
    router, wide = moegen.Router(experts=8, top_k=2), normal(device, 6, 21)
    for view in (wide[:, 3:11], wide[1::2, :8], wide[0, :8].expand(5, 8)[:1]):
        check_top_2(router(view), view)


@pytest.mark.parametrize("index", [torch.int32, torch.int64])
def test_sizes_come_from_shapes_and_indices_have_either_width(device, index):
    router = moegen.Router(
        experts=4, top_k=1, select="table", remap="replicas", count_load=True, guard="count", ids_dtype=torch.uint32
    )
    load = integers(device, [0] * 9 + [5])
    routes = router(
        normal(device, 3, 4),
        token_ids=integers(device, [4, 0, 0], index),
        table=integers(device, [[1], [0], [0], [0], [3]], index),
        replica_map=integers(device, [[0, 0, 0], [7, 0, 0], [0, 0, 0], [9, 0, 0]], index),
        replica_count=integers(device, [1] * 4, index),
        valid_rows=integers(device, 2),
        load=load,
    )
    assert routes.ids.tolist() == [[9], [7], [2**32 - 1]]
    assert load.tolist() == [0] * 7 + [1, 0, 6]


BAD_CALLS = {
    "logits is missing": lambda x: {"logits": None},
    "logits must be a torch.Tensor, not list": lambda x: {"logits": x.tolist()},
    "logits has the dtype torch.float16": lambda x: {"logits": x.half()},
    r"logits has the shape \[4, 7\], and must be \[4, 8\]": lambda x: {"logits": x[:, :7]},
    r"logits has the shape \[1, 4, 8\]": lambda x: {"logits": x[None]},
    r"logits has the strides \[1, 4\]": lambda x: {"logits": x.T.contiguous().T},
    r"logits has the strides \[0, 1\]": lambda x: {"logits": x[0].expand(4, 8)},
    "logits must be a dense tensor": lambda x: {"logits": x.to_sparse()},
    "bias is missing": lambda x: {"bias": None},
    "bias has the dtype torch.bfloat16": lambda x: {"bias": x[0].bfloat16()},
    r"bias has the strides \[2\]": lambda x: {"bias": x.flatten()[:16:2]},
    "takes no 'bais'; it takes logits, scale, bias": lambda x: {"bais": x[0]},
    "unknown argument 'scael'; did you mean 'scale'": lambda x: {"scael": None},
    "logits is a lazily negated view": lambda x: {"logits": torch._neg_view(x)},
    "bias is a lazily negated view": lambda x: {"bias": torch._neg_view(x[0]).requires_grad_()},
    "weights is a lazily negated view": lambda x: {
        "out": (torch._neg_view(x.new_empty(4, 2)), x.new_empty(4, 2).int())
    },
    "scale must be a float, not torch.Tensor": lambda x: {"scale": x[0, 0]},
    "scale must be finite": lambda x: {"scale": float("inf")},
    r"out must be a tuple of \(weights, ids\)": lambda x: {"out": x[:2]},
    "ids has the dtype torch.int64": lambda x: {"out": (x.new_empty(4, 2), x.new_empty(4, 2).long())},
    r"ids has the shape \[3, 2\]": lambda x: {"out": (x.new_empty(4, 2), x.new_empty(3, 2).int())},
    "weights has the strides": lambda x: {"out": (x.clone()[:, :2], x.new_empty(4, 2).int())},
    "weights overlaps logits": lambda x: {"out": (x[3].view(4, 2), x.new_empty(4, 2).int())},
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_wrong_argument_is_refused_by_name(device, message):
    router, logits = moegen.Router(experts=8, top_k=2, bias="score"), normal(device, 4, 8)
    with pytest.raises(moegen.InputError, match=message):
        router(**{"logits": logits, "bias": normal(device, 8), **BAD_CALLS[message](logits)})


def test_none_leaves_out_an_argument_that_the_spec_does_not_take(device):
    router, logits = moegen.Router(experts=8, top_k=2), normal(device, 4, 8)
    for given in (logits, logits.clone().requires_grad_()):
        check_top_2(router(given, bias=None, block_size=None, hidden=None), logits)
        with pytest.raises(moegen.InputError, match="'bais'"):
            router(given, bais=None)


@pytest.mark.gpu
def test_tensors_must_share_a_device():
    with pytest.raises(moegen.InputError, match="bias is on the CPU, and logits is on cuda:0"):
        moegen.Router(experts=8, top_k=2, bias="score")(normal("cuda", 4, 8), bias=torch.zeros(8))


def test_the_gate_alone_and_in_a_router(device):
    hidden, weights = normal(device, 65, 32, dtype=torch.bfloat16), normal(device, 8, 32, dtype=torch.bfloat16)
    logits = (hidden.double() @ weights.double().T).float()
    gate = moegen.Gate(experts=8, hidden_size=32)
    for rows in (64, 65):
        assert_close(gate(hidden[:rows], weights), logits[:rows], rtol=1e-4, atol=1e-4)
    bias = normal(device, 8)
    biased = moegen.Gate(experts=8, hidden_size=32, hidden_dtype="f32", gate_dtype="bf16", gate_bias=True)
    assert_close(biased(hidden.float(), weights, bias), logits + bias, rtol=1e-4, atol=1e-4)

    router, kept = moegen.Router(experts=8, top_k=2, hidden_size=32), logits.new_zeros(5, 8)
    check_top_2(router(hidden=hidden[:5], gate_weights=weights, gate_logits=kept), logits[:5])
    assert_close(kept, logits[:5], rtol=1e-4, atol=1e-4)
    check_top_2(router(hidden=hidden, gate_weights=weights), logits)
    check_top_2(router(-logits[:5]), -logits[:5])
    # Given both, it reads the hidden states of a few rows, and the logits of more.
    check_top_2(router(-logits[:64], hidden=hidden[:64], gate_weights=weights), logits[:64])
    check_top_2(router(-logits, hidden=hidden, gate_weights=weights), -logits)
    for message, arguments in {
        "hidden is missing": {},
        "logits has 65 rows, and hidden has 5": {"logits": logits, "hidden": hidden[:5]},
        "gate_logits would not be written": {"logits": logits, "gate_logits": logits.clone()},
    }.items():
        with pytest.raises(moegen.InputError, match=message):
            router(gate_weights=weights, **arguments)


def test_an_invariant_router_given_both_reads_hidden(device):
    hidden, weights = (normal(device, count, 32, dtype=torch.bfloat16) for count in (65, 8))
    router = moegen.Router(experts=8, top_k=2, hidden_size=32, batch_invariant=True)
    routes = router(torch.zeros(65, 8, device=device), hidden=hidden, gate_weights=weights)
    check_top_2(routes, (hidden.double() @ weights.double().T).float())


@pytest.mark.parametrize("rows", [3, 65])
def test_a_norm_in_front_of_the_gate(device, rows):
    hidden, residual, weights = (normal(device, count, 32, dtype=torch.bfloat16) for count in (rows, rows, 8))
    gains = normal(device, 32, dtype=torch.bfloat16)
    fields = {"hidden_size": 32, "norm": "sglang", "add_residual": True}
    router = moegen.Router(experts=8, top_k=2, **fields)
    routes = router(hidden=hidden, residual=residual, norm_weights=gains, gate_weights=weights)
    alone = moegen.Norm(**fields)(hidden, gains, residual)
    assert_close((routes.normed, routes.new_residual), tuple(alone), rtol=0, atol=0)
    check_top_2(routes, (alone.normed.double() @ weights.double().T).float())
    with pytest.raises(moegen.InputError, match="takes no 'logits'"):
        router(normal(device, rows, 8))


def test_blocks(device):
    sorter, ids = moegen.Sorter(experts=3, top_k=2), integers(device, [[0, -1], [2, 0]])
    assert [part.tolist() for part in sorter(ids, block_size=2)] == [[0, 3, 2, 4, 4, 4, 4], [0, 2, -1, -1], [4]]
    assert [part.tolist() for part in sorter(ids[:0], block_size=2)] == [[], [], [0]]
    longer = sorter(ids.flip(0), block_size=2, sorted_length=9)
    assert sorter(ids, block_size=2, out=longer).sorted_ids.tolist() == [0, 3, 2, 4, 4, 4, 4, 4, 4]
    with pytest.raises(moegen.InputError, match="sorted_ids"):
        sorter(ids, block_size=4, out=longer)
    with pytest.raises(moegen.InputError, match="block_size is missing"):
        sorter(ids)
    with pytest.raises(moegen.InputError, match="block_size must be an int"):
        sorter(ids, block_size=2.5)


def test_autograd_notices_that_a_keyword_was_written(device):
    router = moegen.Router(experts=8, top_k=2, hidden_size=16, count_load=True)
    read = {"hidden": normal(device, 3, 16).bfloat16(), "gate_weights": normal(device, 8, 16).bfloat16()}
    written = {"gate_logits": normal(device, 3, 8), "load": integers(device, [0] * 8)}
    losses = [(torch.ones(8, device=device, requires_grad=True) * one).sum() for one in written.values()]
    router(**read, **written)
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_ragged_in_a_router_and_alone(device):
    routes = moegen.Router(experts=8, top_k=2, sort="ragged")(normal(device, 3000, 8))
    alone = moegen.Sorter(experts=8, top_k=2, sort="ragged")(routes.ids, routes.weights)
    order = routes.ids.flatten().argsort(stable=True)
    assert_close(alone.scatter.long(), order)
    assert_close(alone.sorted_weights, routes.weights.flatten()[order])
    assert_close(routes[2:], tuple(alone))


def test_an_activation_leaves_later_rows_alone(device):
    activation = moegen.Activation(width=8, formula="clamped_silu", dtype=torch.float32)
    values, buffer = normal(device, 4, 16), torch.full((4, 11), 7.0, device=device)
    expected = buffer.clone()
    expected[:3, 1:9] = torch.nn.functional.silu(values[:3, :8].clamp(max=0.5)) * values[:3, 8:].clamp(-0.5, 0.5)
    activation(values, integers(device, [3]), limit=0.5, out=buffer[:, 1:9])
    assert_close(buffer, expected, rtol=1e-4, atol=1e-6)
    with pytest.raises(moegen.InputError, match="takes no 'up_cap'"):
        activation(values, up_cap=1.0)
