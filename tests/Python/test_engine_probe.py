"""The probe batch tells a router from one that follows another rule, and not from one that only rounds otherwise."""

import pytest
import torch

import moegen
from moegen._engines import probe
from moegen._engines.routing import Routing

SCORES = {
    "softmax": lambda x: x.softmax(1),
    "sigmoid": torch.sigmoid,
    "sqrtsoftplus": lambda x: torch.nn.functional.softplus(x).sqrt(),
}
# Experts, top_k, score, groups, groups kept, and whether there is a bias.
MODELS = [
    (8, 2, "softmax", 1, 1, False),
    (512, 10, "softmax", 1, 1, False),
    (160, 6, "softmax", 8, 3, False),
    (64, 6, "softmax", 1, 1, True),
    (256, 8, "sigmoid", 8, 4, True),
    (896, 16, "sigmoid", 1, 1, True),
    (384, 6, "sqrtsoftplus", 1, 1, True),
]


def in_torch(logits, bias, top_k, score, groups, kept, fault=None):
    """Every step is rounded to the logits' dtype, as in the least exact of the engines' routers."""
    scores = SCORES["sigmoid" if fault == "score" and score != "sigmoid" else "softmax" if fault == "score" else score]
    scores = scores(logits)
    keys = scores if bias is None or fault == "no bias" else scores + bias.to(logits.dtype)
    best = 1 if (bias is None) != (fault == "group value") else 2
    values = keys.unflatten(1, (groups, -1)).topk(best).values.sum(2)
    is_kept = torch.zeros_like(values).scatter(1, values.topk(kept + (fault == "groups kept")).indices, 1).bool()
    ids = keys.masked_fill(~is_kept.repeat_interleave(keys.shape[1] // groups, 1), -torch.inf).topk(top_k).indices
    weights = (keys if fault == "bias weighs" else scores).gather(1, ids)
    if fault != "no renormalising":
        weights = weights / weights.sum(1, keepdim=True)
    weights = (weights * (2.6 if fault == "scale" else 2.5)).float().flip(1)
    shared_id, shared_weight = keys.shape[1] + (fault == "shared id"), 0.45 if fault == "shared weight" else 0.4
    pad = torch.nn.functional.pad
    return pad(weights, (0, 1), value=shared_weight), pad(ids.flip(1), (0, 1), value=shared_id)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(("experts", "top_k", "score", "groups", "kept", "has_bias"), MODELS)
def test_the_probe_finds_each_fault_and_no_other(experts, top_k, score, groups, kept, has_bias, dtype, device):
    def routing(logits, bias):
        shared = {"shared_experts": 1, "shared_id": experts, "shared_weight": 0.4}
        bias = bias.to(device) if has_bias else None
        return Routing(
            logits.to(device), top_k, score, True, groups=groups, groups_kept=kept, bias=bias, scale=2.5, **shared
        )

    spec = routing(torch.zeros(1, experts, dtype=dtype), torch.zeros(experts)).spec
    logits, bias, _ = probe.batch(spec)
    ours, rule = routing(logits, bias).run(), (logits, bias if has_bias else None, top_k, score, groups, kept)
    probe.check_routed(spec, ours, in_torch(*rule))

    faults = ["score", "no renormalising", "scale", "shared id", "shared weight"]
    faults += ["no bias", "bias weighs"] * has_bias + ["group value", "groups kept"] * (groups > 1)
    for fault in faults:
        with pytest.raises(moegen.Error, match="on a probe batch"):
            probe.check_routed(spec, ours, in_torch(*rule, fault))
            pytest.fail(f"missed: {fault}")
