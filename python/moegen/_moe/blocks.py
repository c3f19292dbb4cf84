"""The tensors of a transformers MoE block, under a layer's names and in its shapes."""

import torch
from torch import Tensor

from moegen._errors import InputError

_NAMES = {
    "gate.weight": "gate_weights",
    "router.weight": "gate_weights",
    "router.gate.weight": "gate_weights",
    "router.bias": "logit_bias",
    "gate.e_score_correction_bias": "bias",
    "e_score_correction_bias": "bias",
    "expert_bias": "bias",
    "experts.gate_up_proj": "up_weights",
    "experts.up_proj": "up_weights",
    "experts.down_proj": "down_weights",
    "experts.gate_up_proj_bias": "up_bias",
    "experts.down_proj_bias": "down_bias",
    "shared_expert_gate.weight": "shared_gate_weights",
    **{
        f"{owner}.{part}_proj.weight": name
        for owner in ("shared_expert", "shared_experts")
        for part, name in (("gate", "shared_gating_half"), ("up", "shared_up_weights"), ("down", "shared_down_weights"))
    },
}


def tensors_of(block: torch.nn.Module) -> dict[str, Tensor]:
    """They share the block's memory, but for the shared expert's first two matrices, which are joined."""
    if not isinstance(block, torch.nn.Module):
        raise InputError(f"block must be a transformers MoE block, not {type(block).__name__}")
    state = block.state_dict()
    if unknown := sorted(state.keys() - _NAMES.keys()):
        raise InputError(f"{type(block).__name__} has {unknown[0]}, for which a layer has no place")
    tensors = {_NAMES[name]: tensor for name, tensor in state.items()}
    if "shared_gating_half" in tensors:
        tensors["shared_up_weights"] = torch.cat([tensors.pop("shared_gating_half"), tensors["shared_up_weights"]])
    if getattr(getattr(block, "experts", None), "is_transposed", False):
        tensors |= {name: tensors[name].mT for name in ("up_weights", "down_weights")}
    return tensors
