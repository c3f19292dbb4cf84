"""transformers' own MoE blocks, with their grouped_mm experts, on a cell's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch

from bench.harness.contender import Contender, Launch, Tensors
from bench.harness.inputs import Inputs
from bench.models import Model, ModelCell


def _deepseek_v3(model: Model, weights: Tensors, /, **sizes: Any) -> tuple[Any, Tensors]:
    code = import_module("transformers.models.deepseek_v3.modeling_deepseek_v3")
    gating, linear = weights["shared_up_weights"].chunk(2)
    config = code.DeepseekV3Config(
        n_routed_experts=model.experts,
        n_group=model.groups,
        topk_group=model.groups_kept,
        routed_scaling_factor=model.scale,
        n_shared_experts=len(linear) // sizes["moe_intermediate_size"],
        **sizes,
    )
    return code.DeepseekV3MoE(config), {
        "gate.e_score_correction_bias": weights["bias"],
        "shared_experts.gate_proj.weight": gating,
        "shared_experts.up_proj.weight": linear,
        "shared_experts.down_proj.weight": weights["shared_down_weights"],
    }


def _qwen3(model: Model, _weights: Tensors, /, **sizes: Any) -> tuple[Any, Tensors]:
    code = import_module("transformers.models.qwen3_moe.modeling_qwen3_moe")
    return code.Qwen3MoeSparseMoeBlock(code.Qwen3MoeConfig(num_experts=model.experts, **sizes)), {}


_BLOCKS = {"deepseek-v3": _deepseek_v3, "qwen3": _qwen3}


@contextmanager
def _block(cell: ModelCell, inputs: Inputs) -> Iterator[Launch]:
    model, weights = cell.model, inputs.fixed
    with torch.device("meta"):
        block, state = _BLOCKS[model.name](
            model,
            weights,
            hidden_size=model.hidden,
            moe_intermediate_size=weights["down_weights"].shape[2],
            num_experts_per_tok=model.top_k,
            norm_topk_prob=model.renormalize,
            experts_implementation="grouped_mm",
        )
    state["gate.weight"] = weights["gate_weights"]
    state["experts.gate_up_proj"], state["experts.down_proj"] = weights["up_weights"], weights["down_weights"]
    block.eval().requires_grad_(False).load_state_dict(state, assign=True)
    yield lambda hidden: {"output": block(hidden)}


def layer_peers(in_graph: bool) -> list[Contender]:
    return [Contender("transformers", "grouped_mm", _block, in_graph)]
