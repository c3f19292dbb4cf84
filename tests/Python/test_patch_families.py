"""The table of model families against transformers: a model computes the same, patched and unpatched."""

from pathlib import Path
from typing import Any

import pytest
import torch
import transformers
from observe_routing import Call, calls_of
from small_models import CASES, FAMILIES, config_of, run, small_model

import moegen

# The router's promise in f32. In bf16, transformers rounds the score, the sum, the quotient and the product, and
# moe-gen its result, each by half an eps.
_BF16 = torch.finfo(torch.bfloat16).eps
WEIGHT_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 3 * _BF16}
# Two keys, each of which may be rounded twice.
TIE_MARGIN = {torch.float32: 1e-5, torch.bfloat16: 2 * _BF16}
# Of a token's hidden state, by length.
OUTPUT_TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 4 * _BF16}


def check_call(ours: Call, dtype: torch.dtype) -> None:
    theirs = ours.in_transformers()
    assert not ours.rankings.seen, "torch ranked the experts"
    for mine, its in zip(ours.results, theirs.results, strict=True):
        assert type(mine) is type(its)
        if isinstance(its, torch.Tensor):
            assert (mine.dtype, mine.shape, mine.device) == (its.dtype, its.shape, its.device)
    torch.testing.assert_close(ours.other_results(), theirs.other_results(), rtol=0, atol=0)

    same = (ours.chosen() == theirs.chosen()).all(1)
    assert (same | theirs.rankings.near_ties(len(same), TIE_MARGIN[dtype])).all(), "other experts were chosen"
    assert same.float().mean() >= 0.75, "other experts were chosen"
    torch.testing.assert_close(ours.weights()[same], theirs.weights()[same], rtol=WEIGHT_TOLERANCE[dtype], atol=0)


def check_model(model: Any, dtype: torch.dtype) -> None:
    with moegen.patch(model) as patch, calls_of(model, list(patch.specs)) as our_calls:
        ours = run(model)
    with calls_of(model, list(patch.specs)) as their_calls:
        theirs = run(model)
    assert len(our_calls) == len(patch.specs) >= 2
    with torch.no_grad():
        for call in our_calls:
            check_call(call, dtype)

    # One near tie that goes the other way changes all that follows in its sequence.
    alike = torch.ones(len(ours), dtype=torch.bool)
    for mine, its in zip(our_calls, their_calls, strict=True):
        alike &= (mine.chosen() == its.chosen()).reshape(len(ours), -1).all(1)
    assert alike.float().mean() >= (0.9 if dtype == torch.float32 else 0.4)
    ours, theirs = ours.cpu().double()[alike], theirs.cpu().double()[alike]
    assert ((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)).max() <= OUTPUT_TOLERANCE[dtype]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize(
    ("case", "device"),
    # Each variant would cost the GPU another compile, to check only how a config is read.
    [(case, "cpu") for case in CASES] + [pytest.param(case, "cuda", marks=pytest.mark.gpu) for case in FAMILIES],
    indirect=["device"],
)
def test_patched_model_agrees(case: str, dtype: torch.dtype, device: str) -> None:
    check_model(small_model(case, device, dtype), dtype)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize(
    ("case", "key", "value", "complaint"),
    [
        ("deepseek_v3", "topk_group", 3, "other experts"),
        ("deepseek_v3", "norm_topk_prob", False, "not close"),
        ("deepseek_v4", "scoring_func", "sigmoid", "not close"),
        ("laguna", "moe_routed_scaling_factor", 1.6, "not close"),
        ("lfm2_moe", "routed_scaling_factor", 1.6, "not close"),
    ],
)
def test_a_wrong_spec_shows_even_in_bf16(
    case: str, key: str, value: object, complaint: str, device: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    for check in ("_check_agreement", "_check_copies"):
        monkeypatch.setattr(f"moegen._patch.sites.{check}", lambda *_: None)
    model = small_model(case, device, torch.bfloat16)
    setattr(model.config, key, value)  # The modules keep the old value, and moe-gen reads this one.
    with pytest.raises(AssertionError, match=complaint):
        check_model(model, torch.bfloat16)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_zaya_skips_the_experts(device: str) -> None:
    model = small_model("zaya", device)
    for layer in model.layers:
        layer.mlp.gate.balancing_biases[-1] = 0.5
    check_model(model, torch.float32)
    with calls_of(model, ["layers.1.mlp.gate"]) as calls:
        run(model)
    assert 0 < calls[0].chosen().any(1).float().mean() < 1, "some tokens must skip, and some not"


# These have no router without further keys.
_NO_DEFAULTS = {"dbrx", "deepseek_ocr2_text", "gemma4_text", "nemotron_h"}


@pytest.mark.parametrize("case", [case for case in FAMILIES if case not in _NO_DEFAULTS])
def test_defaults_are_those_of_transformers(case: str) -> None:
    config_class = getattr(transformers, CASES[case][0]).config_class
    required = {
        **dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"), 64),
        **dict.fromkeys(("num_experts_per_tok", "moe_topk", "moe_k", "top_k_experts"), 1 if case == "zaya" else 4),
        **dict.fromkeys(("num_hidden_layers", "num_layers"), 8),
    }
    keys = {key: value for key, value in required.items() if key in config_class.__dataclass_fields__}
    assert moegen.routers_of({"model_type": case, **keys}) == moegen.routers_of(config_class(**keys))


@pytest.mark.filterwarnings("ignore:norm_topk_prob is")  # some cases set it to show that it is ignored
@pytest.mark.parametrize("case", CASES)
def test_a_saved_config_reads_the_same(case: str, tmp_path: Path) -> None:
    class_name, options = CASES[case]
    config = config_of(getattr(transformers, class_name), **options)
    config.save_pretrained(tmp_path)
    assert moegen.routers_of(tmp_path) == moegen.routers_of(config)
