"""What the plugin keeps for each of SGLang's MoE layers, and the models whose data flow it knows.

SGLang has no class for a whole layer, so each model calls the steps itself, and may do anything between them. Every
model gets moe-gen's steps one by one. They are joined only for the classes below, whose code has been read.
"""

from collections.abc import Callable
from typing import Any

import torch

from moegen._engines.hooks import find
from moegen._engines.layer import ServedLayer
from moegen.sglang._pending import PendingSum

# These hand the gate's logits to TopK, and its ids to the experts, and write to neither.
PLAIN_BLOCKS = frozenset(
    {
        "AfmoeMoE",
        "DeepseekV2MoE",
        "Glm4MoeLiteSparseMoeBlock",
        "Glm4MoeSparseMoeBlock",
        "MiniMaxM2MoE",
        "MixtralMoE",
        "OlmoeMoE",
        "Qwen2MoeSparseMoeBlock",
        "Qwen3MoeSparseMoeBlock",
    }
)
# Nor do these methods of the experts. KTransformers', for one, marks the CPU's slots in the ids.
PLAIN_METHODS = frozenset({"Fp8MoEMethod", "UnquantizedFusedMoEMethod"})
# With such a block in these, only torch's functions and a norm touch the experts' sum. Each names the norm in front.
PLAIN_DECODER_LAYERS = {
    "AfmoeDecoderLayer": "pre_mlp_layernorm",
    "DeepseekV2DecoderLayer": "post_attention_layernorm",
    "Glm4MoeDecoderLayer": "post_attention_layernorm",
    "MixtralDecoderLayer": "post_attention_layernorm",
    "Qwen3MoeDecoderLayer": "post_attention_layernorm",
}


def is_deterministic() -> bool:
    return bool(find("sglang.srt.runtime_context:get_exec")().deterministic.enable_deterministic_inference)


class SglangLayer(ServedLayer):
    def __init__(self) -> None:
        super().__init__()
        self.is_plain = False
        self.keeps_ids = False
        # Whether the block adds a shared expert to the sum, and so whether that is worth waiting for.
        self.adds_shared = False
        # Whether no other rank has a part of the sum, and whether it has been seen to go straight to a norm.
        self.may_meet_norm = False
        self.meets_norm = False


# The result of the latest block that may yet be seen to meet a norm.
_latest: list[tuple[SglangLayer, torch.Tensor]] = []


def note_norm_of(rows: torch.Tensor) -> None:
    if _latest:
        layer, result = _latest.pop()
        layer.meets_norm = result is rows


def follow(block: torch.nn.Module, layer: SglangLayer) -> None:
    engine: Callable[..., Any] = block.forward

    def forward(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return engine(*args, **kwargs)
        with layer:
            result = engine(*args, **kwargs)
        if layer.meets_norm:
            return result
        if isinstance(result, PendingSum):
            result = result.value()
        if layer.may_meet_norm:
            _latest[:] = [(layer, result)]
        return result

    block.forward = forward
