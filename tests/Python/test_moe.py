"""moegen.MoE, against a float64 layer and against transformers' blocks."""

import copy
import json
import pickle

import pytest
import torch
from marks import on_cpu
from small_models import CASES, small_model
from torch.nn.functional import silu

import moegen
from moegen._moe.families import FAMILIES

HIDDEN, WIDTH, EXPERTS, TOP_K = 64, 32, 16, 3
ROUTER = {"experts": EXPERTS, "top_k": TOP_K, "score": "sigmoid", "bias": "score", "scale": 2.5}
SHARED = {"shared_width": 48, "gate_shared": True}
CONFIG = {"model_type": "mixtral", "num_hidden_layers": 2, "num_local_experts": 4, "num_experts_per_tok": 2}
CONFIG |= {"hidden_size": HIDDEN, "intermediate_size": 8}
# Of a row, by its length. Both GEMMs, the activation and the combine round to bf16, each by up to 2^-8.
TOLERANCE = 4 * 2**-8
# The gate's and the router's promises keep keys this far apart from swapping.
NEAR_TIE = 1e-4


def tensors_of(layer):
    return {"gate_weights": layer.gate_weights, "bias": layer.bias} | dict(layer.named_parameters())


def random_layer(device, **keywords):
    torch.manual_seed(0)
    layer = moegen.MoE(ROUTER, hidden_size=HIDDEN, width=WIDTH, device=device, **keywords)
    for name, tensor in tensors_of(layer).items():
        tensor.normal_(0, 0.1 if name.endswith("bias") else tensor.shape[-1] ** -0.5)
    return layer


def tokens(device, *shape):
    return torch.randn(*shape, HIDDEN, generator=torch.Generator().manual_seed(1)).to(device, torch.bfloat16)


def float64_layer(layer, hidden):
    """Its result, and which rows are clear of a tie. Every expert is run, and those that were not chosen weigh 0."""
    own = {name: tensor.double() for name, tensor in tensors_of(layer).items()}
    rows = hidden.double()
    scores = (rows @ own["gate_weights"].T).sigmoid()
    keys, ids = (scores + own["bias"]).topk(TOP_K + 1)
    chosen = scores * torch.zeros_like(scores).scatter(1, ids[:, :TOP_K], 1)

    def mlp(up, down, up_bias=0):
        gating, linear = (rows @ up.mT + up_bias).chunk(2, -1)
        return (silu(gating) * linear) @ down.mT

    biases = [own[name][:, None] if name in own else 0 for name in ("up_bias", "down_bias")]
    results = mlp(own["up_weights"], own["down_weights"], biases[0]) + biases[1]
    result = torch.einsum("re,erh->rh", 2.5 * chosen / chosen.sum(1, keepdim=True), results)
    if "shared_up_weights" in own:
        gate = (rows @ own["shared_gate_weights"].T).sigmoid() if "shared_gate_weights" in own else 1
        result += gate * mlp(own["shared_up_weights"], own["shared_down_weights"])
    return result, keys[:, -2] - keys[:, -1] > NEAR_TIE


def errors(ours, expected):
    return (ours.double() - expected).norm(dim=-1) / expected.norm(dim=-1)


def worst_error(ours, layer, hidden):
    expected, clear = float64_layer(layer, hidden)
    assert clear.float().mean() > 0.9
    return errors(ours, expected)[clear].max()


@pytest.mark.parametrize("rows", [1, 7, 64, 65, 1500])
@pytest.mark.parametrize(
    "keywords", [{}, {"shared_width": 48}, {**SHARED, "expert_biases": True}], ids=["plain", "shared", "all"]
)
def test_it_matches_float64(device, keywords, rows):
    layer, hidden = random_layer(device, **keywords), tokens(device, rows)
    assert worst_error(layer(hidden), layer, hidden) <= TOLERANCE


@pytest.mark.parametrize("rows", [1, 50])
def test_the_ranks_add_up_to_the_layer(device, rows):
    whole, hidden = random_layer(device, **SHARED, expert_biases=True), tokens(device, rows)
    parts = []
    for rank, held in enumerate(torch.randperm(EXPERTS).split([7, 1, 4, 4])):
        expert_map = torch.full((EXPERTS,), -1).index_put((held,), torch.arange(len(held)))
        part = random_layer(device, expert_map=expert_map, expert_biases=True, **(SHARED if rank == 0 else {}))
        for name, tensor in tensors_of(part).items():
            tensor.copy_(getattr(whole, name)[held] if name.startswith(("up_", "down_")) else getattr(whole, name))
        parts.append(part(hidden).double())
    assert worst_error(sum(parts), whole, hidden) <= TOLERANCE
    assert worst_error(sum(parts[1:]), whole, hidden) > 10 * TOLERANCE


def test_any_leading_axes_and_no_rows(device):
    layer, hidden = random_layer(device, **SHARED), tokens(device, 2, 3)
    assert torch.equal(layer(hidden), layer(hidden.flatten(0, 1)).view(2, 3, HIDDEN))
    assert torch.equal(layer(hidden.transpose(0, 1)), layer(hidden.transpose(0, 1).contiguous()))
    assert layer(hidden[0, 0]).shape == (HIDDEN,)
    assert layer(hidden[:, :0]).shape == (2, 0, HIDDEN)


@pytest.mark.parametrize("padding_id", [-1, 0])
def test_padding_rows_reach_no_expert(device, padding_id):
    router = {**ROUTER, "guard": "count", "padding_id": padding_id}
    layer = moegen.MoE(router, hidden_size=HIDDEN, width=WIDTH, device=device)
    hidden = tokens(device, 6)
    hidden[4:] = torch.nan
    result = layer(hidden, valid_rows=torch.tensor([4], dtype=torch.int32, device=device))
    assert worst_error(result[:4], layer, hidden[:4]) <= TOLERANCE
    assert not result[4:].any()


def test_copies_compute_the_same(device):
    layer, hidden = random_layer(device, **SHARED), tokens(device, 5)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(other(hidden), layer(hidden))


def test_it_compiles_into_one_graph(device):
    layer = random_layer(device, **SHARED, expert_biases=True)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (5, 9):
        assert torch.equal(compiled(tokens(device, rows)), layer(tokens(device, rows)))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [3, 64, 3000])
def test_a_graph_replays_it_with_the_same_bits(rows):
    if torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("on this GPU, torch's grouped GEMM waits for the device")
    layer, hidden = random_layer("cuda", **SHARED), tokens("cuda", rows)
    expected, buffer = layer(hidden), hidden.flip(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = layer(buffer)
    buffer.copy_(hidden)
    for _ in range(20):
        result.fill_(torch.nan)
        graph.replay()
        assert torch.equal(result, expected)
        assert torch.equal(layer(hidden), expected)


def last_block(model):
    return [module for module in model.modules() if "experts" in module._modules][-1]


@pytest.mark.parametrize("family", FAMILIES)
@on_cpu
def test_a_config_gives_transformers_block(device, family):
    # In these, only the engines follow the key, and so it is given the value that transformers assumes.
    normalises = {"deepseek_v2": False, "qwen3_5_moe": True, "qwen3_vl_moe": True}
    keys = {"norm_topk_prob": normalises[family]} if family in normalises else {}
    model = small_model(family if family in CASES else f"{family}_text", device, torch.bfloat16, **keys).float()
    block, hidden = last_block(model), tokens(device, 1, 48)[..., : model.config.hidden_size]
    with torch.no_grad():
        theirs = block(hidden.float())
    ours = moegen.MoE.from_config(model.config).load_block(block)(hidden)
    assert errors(ours, theirs[0] if isinstance(theirs, tuple) else theirs).max() <= TOLERANCE


@on_cpu
def test_each_rank_loads_its_own_experts(device, tmp_path):
    model = small_model("deepseek_v3", device, torch.bfloat16)
    model.config.save_pretrained(tmp_path)
    block, hidden = last_block(model), tokens(device, 20)[:, :32]
    evens = [expert // 2 if expert % 2 == 0 else -1 for expert in range(16)]
    first = moegen.MoE.from_config(tmp_path, expert_map=evens, device="meta").to_empty(device=device).load_block(block)
    second = moegen.MoE.from_config(tmp_path, expert_map=evens[::-1], shared_width=0).load_block(block)
    whole = moegen.MoE.from_config(tmp_path / "config.json").load_block(block)
    assert errors(first(hidden).double() + second(hidden), whole(hidden).double()).max() <= TOLERANCE
    with pytest.raises(moegen.InputError, match=r"shared_down_weights is \[32, 16\] in the block, and missing in this"):
        moegen.MoE.from_config(tmp_path, shared_width=0).load_block(block)
    with pytest.raises(moegen.InputError, match="no place"):
        whole.load_block(model)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"width": 12}, "width must be a multiple of 8"),
        ({"hidden_size": 0}, "hidden_size must be"),
        ({"shared_width": -8}, "shared_width must be"),
        ({"gate_shared": True}, "gate_shared needs a shared_width"),
        ({"activation": "swish"}, "formula must be one of"),
        ({"expert_map": [0, 1]}, "an entry for each of 16 experts, not 2"),
        ({"expert_map": [0] * 16}, "once each"),
        ({"expert_map": [-1] * 16}, "at least one"),
        ({"expert_map": [0.0] * 16}, "list of integers"),
        ({"router": "mixtral"}, "router must be a Router"),
        ({"router": {"experts": 1024, "top_k": 2}}, "at most 1023 experts"),
        ({"router": ROUTER | {"norm": "vllm"}}, "a layer's router must have norm='none', not 'vllm'"),
        ({"router": ROUTER | {"drop": "position", "expert_capacity": 2}}, "neither a capacity"),
        ({"router": ROUTER | {"candidates": 8, "candidate_rows": 4}}, "nor candidates"),
        ({"activation": {"quantize": "row"}}, "a layer's activation must have quantize='none', not 'row'"),
        ({"activation": {"padding": "indexed"}}, "a layer's activation must have padding='none'"),
    ],
)
def test_bad_layers_are_refused(keywords, message):
    with pytest.raises(moegen.InputError, match=message):
        moegen.MoE(**{"router": ROUTER, "hidden_size": HIDDEN, "width": WIDTH, **keywords})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "granitemoe"}, "the experts of granitemoe are not known"),
        ({"intermediate_size": None}, "intermediate_size must be an integer, not None; or give width="),
        ({"hidden_act": "mish"}, "hidden_act must be one of"),
        ({"swiglu_limit": 10.0}, "swiglu_limit asks for another activation"),
        ({"swiglu_limits": [0, 7.0]}, "swiglu_limits asks for another activation"),
        ({"model_type": "gpt_oss", "swiglu_alpha": 1, "hidden_act_alpha": 2}, "mean the same, but differ"),
    ],
)
def test_configs_that_leave_the_layer_open_are_refused(keys, message):
    with pytest.raises(moegen.InputError, match=message):
        moegen.MoE.from_config(CONFIG | keys)


def assert_same_layer(device, config, number, expected):
    layer, hidden = moegen.MoE.from_config(config, number), 20 * tokens(device, 9)
    layer.load_state_dict(expected.state_dict())
    assert torch.equal(layer(hidden), expected(hidden))


@on_cpu
@pytest.mark.parametrize(
    "text",
    [
        "// a small one\n" + json.dumps(CONFIG)[:-1] + ",}",
        json.dumps(CONFIG | {"hidden_size": 64.0, "intermediate_size": "8", "model_type": "Mixtral"}),
        json.dumps(CONFIG | {"hidden_act": "SiLU", "swiglu_limit": None, "swiglu_limits": [0, 0]}),
        json.dumps({"model_type": "internvl_chat", "hidden_size": 32, "llm_config": CONFIG}),
    ],
    ids=["comments", "spellings", "no clamp", "wrapper"],
)
def test_a_config_is_read_as_for_a_router(device, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    assert_same_layer(device, tmp_path, None, moegen.MoE({"experts": 4, "top_k": 2}, hidden_size=HIDDEN, width=8))


@on_cpu
def test_a_layer_has_its_own_keys(device):
    config = CONFIG | {"per_layer_config": {"1": {"hidden_act": "gelu", "intermediate_size": 16}}}
    for number, keywords in enumerate(({"width": 8}, {"width": 16, "activation": "gelu_and_mul"})):
        assert_same_layer(
            device, config, number, moegen.MoE({"experts": 4, "top_k": 2}, hidden_size=HIDDEN, **keywords)
        )


@on_cpu
@pytest.mark.parametrize("key", ["swiglu_alpha", "hidden_act_alpha"])
def test_gpt_oss_takes_its_constants_from_the_config(device, key):
    config = CONFIG | {"model_type": "gpt_oss", "swiglu_limit": 3, key: 0.5}
    expected = moegen.MoE.from_config(config, activation={"formula": "swigluoai", "limit": 3, "alpha": 0.5})
    assert_same_layer(device, config, None, expected)


def test_bad_calls_are_refused(device):
    layer = random_layer(device)
    with pytest.raises(moegen.InputError, match=r"hidden must be a tensor of the shape \[..., 64\], not \[4, 32\]"):
        layer(tokens(device, 4)[:, :32])
    with pytest.raises(moegen.InputError, match=r"hidden has the dtype torch\.float32"):
        layer(tokens(device, 4).float())
    for name, value in (("gate_weights", layer.gate_weights), ("block_size", 16)):
        with pytest.raises(moegen.InputError, match=f"{name} is the layer's own"):
            layer(tokens(device, 4), **{name: value})


def test_hidden_states_of_any_strides(device):
    layer, hidden = random_layer(device), tokens(device, 4)
    assert torch.equal(layer(hidden.T.contiguous().T), layer(hidden))
    assert torch.equal(layer(hidden[:1].expand(4, -1)), layer(hidden[:1].repeat(4, 1)))


@pytest.mark.parametrize(
    "fields",
    [
        {"logit_parts": 2, "expert_scale": True},
        {"row_classes": 3, "class_logits": True},
        {"shared_experts": 2, "shared_logits": True, "device_scale": True, "gate_bias": True},
    ],
    ids=["ernie", "ling", "inkling"],
)
def test_a_layer_has_the_tensors_of_a_wider_gate(device, fields):
    torch.manual_seed(0)
    layer, hidden = moegen.MoE(ROUTER | fields, hidden_size=HIDDEN, width=WIDTH, device=device), tokens(device, 9)
    layer.bias.normal_(0, 0.1)
    given = {"row_class": torch.arange(9, device=device) % 3} if "row_classes" in fields else {}
    tables = {name: getattr(layer, name) for name in ("bias", "expert_scale", "device_scale") if hasattr(layer, name)}
    router = moegen.Router(**ROUTER | fields | {"gate_bias": False})
    weights, ids = router(hidden.float() @ layer.gate_weights.float().T, **tables, **given)
    gating, linear = torch.einsum("rkih,rh->rki", layer.up_weights.double()[ids], hidden.double()).chunk(2, -1)
    results = torch.einsum("rkhi,rki->rkh", layer.down_weights.double()[ids], silu(gating) * linear)
    assert errors(layer(hidden, **given), (weights[..., None] * results).sum(1)).max() <= TOLERANCE


def test_a_family_with_its_own_rule_is_not_taken_for_another():
    config = {"model_type": "inkling_text", "num_hidden_layers": 2, "num_local_experts": 4, "num_experts_per_tok": 2}
    with pytest.raises(moegen.InputError, match="like no other family's"):
        moegen.MoE.from_config(config, like="mixtral", hidden_size=16, width=8)


def test_kimi_k2_has_the_experts_of_deepseek_v3():
    config = {"model_type": "kimi_k2", "num_hidden_layers": 2, "first_k_dense_replace": 1, "hidden_size": 16}
    config |= {"n_routed_experts": 8, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
    layer = moegen.MoE.from_config(config | {"moe_intermediate_size": 8, "n_shared_experts": 2})
    assert (layer.width, layer.shared_width) == (8, 16)
