"""Whole layers and models train as transformers' own do."""

import copy

import pytest
import torch
from marks import on_cpu
from small_models import CASES, VOCABULARY, build, small_model
from torch.testing import assert_close

import moegen

STEPS = 50


def language_model(family, device, **options):
    name, usual = CASES[family]
    return build(name.replace("Model", "ForCausalLM"), device, **usual | {"num_hidden_layers": 2} | options).train()


def batch(device):
    return torch.randint(3, VOCABULARY, (2, 6), generator=torch.Generator().manual_seed(1)).to(device)


def loss_curve(model):
    tokens, optimizer, losses = batch(model.device), torch.optim.SGD(model.parameters(), lr=0.02), []
    for _ in range(STEPS):
        loss = model(tokens, labels=tokens, use_cache=False).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def gradients(model):
    model.zero_grad()
    model(batch(model.device), labels=batch(model.device), use_cache=False).loss.backward()
    return {name: one.grad for name, one in model.named_parameters() if one.grad is not None}


def assert_near(ours, theirs, tolerance):
    assert ours.keys() == theirs.keys()
    for name, its in theirs.items():
        assert (ours[name] - its).double().norm() <= tolerance * its.double().norm(), name


@pytest.mark.parametrize("family", ["mixtral", "qwen3_moe", "olmoe", "deepseek_v3", "gpt_oss"])
def test_a_patched_model_follows_the_same_loss_curve(device, family):
    # Four experts keep transformers' loop over them short. The balancing loss goes back through the reported logits.
    sizes = {"n_routed_experts": 8} if family == "deepseek_v3" else {"num_local_experts": 4, "num_experts": 4}
    model = language_model(family, device, **sizes, output_router_logits=family != "deepseek_v3")
    patched = copy.deepcopy(model)
    moegen.patch(patched)
    assert_near(gradients(patched), gradients(model), 1e-4)
    theirs = loss_curve(model)
    assert theirs[-1] < 0.8 * theirs[0]
    assert_close(loss_curve(patched), theirs, rtol=1e-4, atol=0)


@on_cpu
@pytest.mark.parametrize(
    "family", ["aria_text", "deepseek_v4", "gemma4_text", "jetmoe", "laguna", "llama4_text", "zaya"]
)
def test_routers_of_other_forms_keep_their_gradients(device, family):
    model = small_model(family, device).train()

    def of_parameters():
        model.zero_grad()
        model(batch(device), use_cache=False).last_hidden_state[..., 0].sum().backward()
        return {"all": torch.cat([one.grad.flatten() for one in model.parameters() if one.grad is not None])}

    theirs = of_parameters()
    with moegen.patch(model):
        assert_near(of_parameters(), theirs, 1e-4)


@pytest.mark.parametrize(
    ("case", "training"),
    [("phimoe", False), ("phimoe", True), ("inkling_text", True), ("dbrx+norm", True), ("ernie4_5_moe+floor", True)],
)
def test_other_denominators_keep_their_gradients(device, case, training):
    model = small_model(case, device).train(training)

    def of_routers():
        torch.manual_seed(0)  # sparsemixer draws its experts in training
        model.zero_grad()
        model(batch(device), use_cache=False).last_hidden_state[..., 0].sum().backward()
        named = model.named_parameters()
        return {name: one.grad for name, one in named if (".router." in name or ".gate." in name) and one.requires_grad}

    theirs = of_routers()
    assert theirs
    assert all(gradient.any() for gradient in theirs.values())
    with moegen.patch(model):
        assert_near(of_routers(), theirs, 1e-4)


def test_sparsemixers_own_draws_are_not_passed_off_as_a_replay(device):
    model = small_model("phimoe", device).train()
    with moegen.patch(model) as patch:
        patch.replay(torch.arange(2).expand(12, len(patch.specs), 2))
        with pytest.raises(moegen.InputError, match="in training mode a PhimoeTopKRouter draws its own experts"):
            model(batch(device))
    with moegen.patch(model, record=True), pytest.raises(moegen.InputError, match="draws its own experts"):
        model(batch(device))


def test_inkling_replays_its_routed_experts_alone(device):
    model = small_model("inkling_text", device)
    with moegen.patch(model) as patch, torch.no_grad():
        with patch.recording() as recording:
            first = model(batch(device), use_cache=False).last_hidden_state
        assert recording.ids().shape[-1] == model.config.num_experts_per_tok
        patch.replay(recording.ids())
        assert torch.equal(model(batch(device), use_cache=False).last_hidden_state, first)


@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_patched_experts_give_the_same_gradients_under_checkpointing(device, family):
    model = language_model(family, device)
    theirs = gradients(model)
    model.gradient_checkpointing_enable()
    with moegen.patch(model, experts=True):
        assert_near(gradients(model), theirs, 1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_layer_has_the_gradients_of_its_block(device, compiled):
    model = small_model("qwen2_moe", device, torch.bfloat16)
    block = model.layers[0].mlp
    layer = moegen.MoE.from_config(model.config, 0, device=device).load_block(block).requires_grad_()
    block.float()
    hidden = torch.randn(1, 7, 32).to(device, torch.bfloat16).requires_grad_()  # some experts get no row
    seed = torch.randn_like(hidden)
    pairs = {
        "hidden": (hidden, hidden),
        "gate": (layer.gate_weights, block.gate.weight),
        "up": (layer.up_weights, block.experts.gate_up_proj),
        "down": (layer.down_weights, block.experts.down_proj),
        "shared_down": (layer.shared_down_weights, block.shared_expert.down_proj.weight),
        "shared_gate": (layer.shared_gate_weights, block.shared_expert_gate.weight),
    }
    mine, its = zip(*pairs.values(), strict=True)
    call = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    ours = torch.autograd.grad(call(hidden), mine, seed)
    theirs = torch.autograd.grad(block(hidden.float()), its, seed.float())
    assert_near(dict(zip(pairs, ours, strict=True)), dict(zip(pairs, theirs, strict=True)), 2**-6)


@pytest.mark.parametrize(("dtype", "compiled"), [(torch.bfloat16, True), (torch.float16, False)])
def test_a_layer_takes_the_f32_rows_that_autocast_leaves(leaf, device, dtype, compiled):
    hidden, sizes = leaf(5, 32), {"hidden_size": 32, "width": 16, "shared_width": 16}
    layer = moegen.MoE({"experts": 4, "top_k": 2}, **sizes, device=device).requires_grad_()
    with torch.autocast(device, dtype):
        ours = (torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer)(hidden)
    theirs = layer(hidden.bfloat16()).float()
    assert_close(ours, theirs, rtol=0, atol=0)
    inputs = {"hidden": hidden, **dict(layer.named_parameters())}
    mine, its = (
        dict(zip(inputs, torch.autograd.grad(one.sum(), [*inputs.values()]), strict=True)) for one in (ours, theirs)
    )
    assert_near(mine, its, 2**-6)


def test_a_layer_with_no_rows_stays_in_the_graph(leaf, device):
    hidden, layer = leaf(0, 16), moegen.MoE({"experts": 4, "top_k": 2}, hidden_size=16, width=8, device=device)
    layer.requires_grad_()(hidden.bfloat16()).sum().backward()
    assert hidden.grad.shape == (0, 16)
    assert all(torch.equal(one.grad, torch.zeros_like(one)) for one in layer.parameters())


@on_cpu
def test_patched_experts_with_no_rows_stay_in_the_graph(leaf, device):
    model = small_model("gpt_oss", device)
    block, hidden = model.layers[0].mlp, leaf(0, 32)
    with moegen.patch(model, experts=True):
        _, weights, ids = block.router(hidden)
        block.experts(hidden, ids, weights).sum().backward()
    assert all(one.grad is not None and not one.grad.any() for one in block.parameters())


def test_an_experts_bias_has_the_gradient_of_all_its_rows(device):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "width": 8, "expert_biases": True}
    layer = moegen.MoE({"experts": 2, "top_k": 1}, **sizes, device=device).requires_grad_()
    row, biases = torch.ones(1, 8, dtype=torch.bfloat16, device=device), (layer.up_bias, layer.down_bias)
    of_one, of_all = (torch.autograd.grad(layer(row.repeat(rows, 1)).sum(), biases) for rows in (1, 1024))
    assert_near(dict(enumerate(of_all)), {place: 1024 * one for place, one in enumerate(of_one)}, 2**-6)


def test_a_layer_from_the_meta_device_can_start_as_any_other(device):
    router = {"experts": 4, "top_k": 2, "bias": "score", "expert_scale": True}
    keywords = {"hidden_size": 16, "width": 8, "shared_width": 8, "expert_biases": True, "expert_map": [-1, 1, 0, -1]}
    late = moegen.MoE(router, **keywords, device="meta").to_empty(device=device).requires_grad_()
    for tensor in late.state_dict().values():
        tensor.fill_(7)
    torch.manual_seed(0)
    late.reset_parameters()
    torch.manual_seed(0)
    assert_close(late.state_dict(), moegen.MoE(router, **keywords, device=device).state_dict(), rtol=0, atol=0)
    assert late.expert_map.tolist() == keywords["expert_map"]
    assert (late.expert_scale == 1).all()
    assert not any(one.any() for one in (late.bias, late.up_bias, late.down_bias))


def test_a_bias_that_only_chooses_is_no_parameter(leaf, device):
    """DDP gives 0 to a parameter with no gradient, and weight decay then shrinks it."""
    router = {"experts": 4, "top_k": 2, "bias": "score", "vl_bias": "mask", "logit_bias": True}
    layer = moegen.MoE(router, hidden_size=16, width=8, device=device).requires_grad_()
    layer(leaf(3, 16).bfloat16(), image_mask=torch.tensor([True, False, False], device=device)).sum().backward()
    assert all(one.grad is not None for one in layer.parameters())
    assert layer.state_dict().keys() >= {"bias", "bias_vl"}
