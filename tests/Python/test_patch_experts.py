"""`patch(model, experts=True)`: the experts compute what transformers' do, or the model is refused."""

import copy
import pickle

import pytest
import torch
from marks import on_cpu
from patch_checks import OUTPUT_TOLERANCE, assert_refused, fingerprint
from small_models import FAMILIES, HAS_LATER_CASES, run, small_model

import moegen

# transformers' grouped_mm cannot run their experts, or they do more than two GEMMs and a known activation.
REFUSED = {"dbrx", "ergo", "jetmoe", "llama4_text", "muse_spark_text"}
REFUSED |= set() if HAS_LATER_CASES else {"aria_text", "longcat_flash", "step3p5"}
# Between them: a shared expert, biases, transposed matrices, a limit, a GELU and no gating half.
ON_THE_GPU = ("deepseek_v4", "gemma4_text", "gpt_oss", "nemotron_h")


def experts_of(model):
    return [module for module in model.modules() if "has_gate" in vars(module)]


def check_experts(model, dtype):
    """Each call is made again, by transformers' eager code in float64."""
    calls = []
    exact = {module: copy.deepcopy(module).double() for module in experts_of(model)}
    for module in exact:
        module.register_forward_hook(lambda *call: calls.append(call))
    with moegen.patch(model, experts=True):
        assert all("forward" in vars(module) for module in exact)
        run(model)
    assert {module for module, _, _ in calls} == exact.keys() != set()
    for module, (hidden, ids, weights), ours in calls:
        with torch.no_grad():
            theirs = exact[module](hidden.double(), ids, weights.double())
        assert ours.dtype == hidden.dtype
        assert ((ours - theirs).norm(dim=-1) <= OUTPUT_TOLERANCE[dtype] * theirs.norm(dim=-1)).all()


@on_cpu
@pytest.mark.parametrize("case", FAMILIES)
def test_each_family_agrees_or_is_refused(case, device):
    model = small_model(case, device)
    if case in REFUSED:
        assert_refused(model, "Patch without experts=True", experts=True)
    else:
        check_experts(model, torch.float32)


@pytest.mark.parametrize("case", ON_THE_GPU)
def test_it_agrees_in_bf16(case, device):
    check_experts(small_model(case, device, torch.bfloat16), torch.bfloat16)


def test_undo_restores_the_experts(device):
    model = small_model("qwen3_moe", device, torch.bfloat16)
    before = fingerprint(model)
    with moegen.patch(model, experts=True):
        assert torch.equal(run(copy.deepcopy(model)), run(model))
    assert fingerprint(model) == before


def test_patched_experts_compile_into_one_graph(device):
    model = small_model("qwen3_moe", device, torch.bfloat16)
    block, hidden = model.layers[-1].mlp, torch.randn(2, 3, 32, device=device).bfloat16()
    with moegen.patch(model, experts=True), torch.no_grad():
        assert torch.equal(torch.compile(block, fullgraph=True, backend="aot_eager")(hidden), block(hidden))


@on_cpu
@pytest.mark.parametrize(("name", "value"), [("limit", 1.5), ("act_fn", torch.nn.GELU())])
def test_an_activation_that_is_edited_afterwards_is_noticed(device, name, value):
    model = small_model("deepseek_v4", device)
    with moegen.patch(model, experts=True):
        setattr(experts_of(model)[0], name, value)
        with pytest.raises(moegen.InputError, match=f"{name} was"):
            run(model)


@on_cpu
def test_a_plain_function_is_followed_through_a_pickle(device):
    model = small_model("lfm2_moe", device)
    moegen.patch(model, experts=True)
    other = pickle.loads(pickle.dumps(model))
    assert torch.equal(run(other), run(model))
    experts_of(other)[0].act_fn = torch.nn.functional.relu
    with pytest.raises(moegen.InputError, match="act_fn was 'silu'"):
        run(other)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda experts: setattr(experts, "act_fn", torch.nn.Mish()), "none of moe-gen's formulas"),
        (lambda experts: experts.register_buffer("scales", torch.ones(1)), "other tensors than plain matrices"),
        (lambda experts: experts.to(torch.float8_e4m3fn), "other tensors than plain matrices"),
        (lambda experts: setattr(experts, "forward", print), "other code has replaced"),
    ],
)
def test_experts_that_compute_something_else_are_refused(spoil, message):
    model = small_model("mixtral", "cpu")
    spoil(experts_of(model)[-1])
    assert_refused(model, message, experts=True)


def test_bad_arguments_are_refused():
    assert_refused(small_model("mixtral", "cpu"), "experts must be True or False", experts=8)
    assert_refused(small_model("mixtral", "cpu", intermediate_size=12), "width of .* multiple of 8", experts=True)
