"""How each of transformers' router classes makes its logits, and in what form it hands back the result.

Which experts win, and with what weights, is not here: that is the spec, which comes from the model's config.
The signatures keep transformers' parameter names, since a caller may use them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import linear

from moegen._errors import InputError

# The attributes of a torch module are not typed.
Module = Any
Pair = tuple[Tensor, Tensor]
Triple = tuple[Tensor, Tensor, Tensor]


class Route(Protocol):
    """A layer's router. It gives the weights, in `dtype`, and the ids."""

    def __call__(self, logits: Tensor, dtype: torch.dtype, **tensors: Tensor) -> Pair: ...


@dataclass(frozen=True)
class Adapter:
    # Stands in for `method`, and takes the module and its Route before that method's own arguments.
    replacement: Callable[..., object]
    method: str = "forward"
    # Spec fields that follow from how the module is wired, and not from the model.
    fields: Mapping[str, object] = field(default_factory=dict)
    # The attribute of the enclosing block by which it multiplies the experts' output.
    later_factor: str | None = None
    # Spec fields that transformers fixes, although moe-gen reads them from the config as the engines do. A scale is
    # what is left after `later_factor`.
    fixed: Mapping[str, object] = field(default_factory=dict)


def _rows(states: Tensor) -> Tensor:
    return states.reshape(-1, states.shape[-1])


def _logits(states: Tensor, weight: Tensor) -> Tensor:
    return linear(_rows(states), weight)


def _f32_logits(states: Tensor, weight: Tensor) -> Tensor:
    return _logits(states.float(), weight.float())


def _plain(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _logits(hidden_states, module.weight)
    return logits, *route(logits, logits.dtype)


def _mixtral(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _logits(hidden_states, module.weight)
    return logits, *route(logits, torch.float32)


def _granite_swa(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _logits(hidden_states, module.weight)
    return logits.float(), *route(logits, hidden_states.dtype)


def _granite(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits, weights, ids = _granite_swa(module, route, hidden_states)
    return ids, weights, logits


def _gpt_oss(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = linear(hidden_states, module.weight, module.bias)
    return logits, *route(logits, logits.dtype)


def _privacy_filter(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = linear(hidden_states.float(), module.weight.float(), module.bias.float())
    return logits, *route(logits, logits.dtype)


def _hunyuan(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = module.wg(_rows(hidden_states).to(module.wg.weight.dtype))
    return logits, *route(logits, logits.dtype)


def _deepseek_v2(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _f32_logits(hidden_states, module.weight)
    return logits, *route(logits, torch.float32)


def _hy_v3(module: Module, route: Route, hidden_states: Tensor, e_score_correction_bias: Tensor) -> Triple:
    logits = _f32_logits(hidden_states, module.weight)
    return logits, *route(logits, logits.dtype, bias=e_score_correction_bias.float())


def _deepseek_v3(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    return _hy_v3(module, route, hidden_states, module.e_score_correction_bias)


def _deepseek_v4(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _logits(hidden_states, module.weight)
    return logits, *route(logits, logits.dtype, bias=module.e_score_correction_bias.float())


def _deepseek_v4_hash(module: Module, route: Route, hidden_states: Tensor, input_ids: Tensor | None) -> Triple:
    if input_ids is None:
        raise InputError("a hash layer finds its experts by token, so the model needs input_ids")
    logits = _logits(hidden_states, module.weight)
    token_ids = input_ids.reshape(-1).contiguous()
    return logits, *route(logits, logits.dtype, table=module.tid2eid, token_ids=token_ids)


def _afmoe(module: Module, route: Route, hidden_states: Tensor, expert_bias: Tensor) -> Triple:
    logits = module.gate(_rows(hidden_states)).float()
    return logits, *route(logits, torch.float32, bias=expert_bias.float())


def _minimax_m2(module: Module, route: Route, hidden_states: Tensor, e_score_correction_bias: Tensor) -> Triple:
    logits = _logits(hidden_states.to(module.weight.dtype), module.weight)
    return logits, *route(logits, torch.float32, bias=e_score_correction_bias.float())


def _minimax_m3(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    return _minimax_m2(module, route, hidden_states, module.e_score_correction_bias)


def _lfm2(module: Module, route: Route, hidden_states: Tensor, expert_bias: Tensor | None = None) -> Triple:
    logits = _logits(hidden_states, module.weight)
    tensors = {} if expert_bias is None else {"bias": expert_bias.float()}
    return logits, *route(logits, logits.dtype, **tensors)


def _ernie(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    with torch.autocast(hidden_states.device.type, enabled=False):
        logits = _f32_logits(hidden_states, module.weight)
    bias = module.moe_statics.e_score_correction_bias.flatten().float()
    if bias.is_meta:  # It is offloaded, and only a call of the module that adds it will fetch it.
        bias = module.moe_statics(logits.new_zeros(bias.shape))
    return logits, *route(logits, hidden_states.dtype, bias=bias)


def _longcat(module: Module, route: Route, hidden_states: Tensor) -> Pair:
    logits = _f32_logits(hidden_states, module.classifier.weight)
    return route(logits, logits.dtype, bias=module.e_score_correction_bias.float())


def _laguna(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = _logits(hidden_states, module.weight)
    routing = route(logits, hidden_states.dtype, bias=module.e_score_correction_bias.float())
    # Only for `output_router_logits`, where this family reports them after the cap.
    reported, cap = logits.float(), module.router_logit_softcapping
    return (reported / cap).tanh() * cap if cap > 0 else reported, *routing


def _gemma(module: Module, route: Route, hidden_states: Tensor) -> Triple:
    logits = module.proj(module.norm(hidden_states) * module.scale * module.scalar_root_size)
    routing = route(logits, torch.float32, expert_scale=module.per_expert_scale.float())
    # Only for `output_router_logits`, where this family reports probabilities.
    return logits.softmax(-1, torch.float32), *routing


def _llama4(module: Module, route: Route, hidden_states: Tensor) -> Pair:
    logits = _logits(hidden_states, module.weight)
    weights, ids = route(logits, logits.dtype)
    return torch.zeros_like(logits).scatter_(1, ids, weights), logits


def _aria(_: Module, route: Route, router_logits: Tensor) -> Pair:
    weights, ids = route(router_logits, router_logits.dtype)
    return ids, weights


def _dbrx(_: Module, route: Route, router_logits: Tensor) -> Pair:
    return route(router_logits, router_logits.dtype)


def _jamba(_: Module, route: Route, hidden_states: Tensor, router_logits: Tensor) -> Pair:
    weights, ids = route(router_logits, hidden_states.dtype)
    return ids, weights


def _jetmoe(module: Module, route: Route, hidden_states: Tensor) -> tuple[Tensor, Tensor, Tensor, list[int], Tensor]:
    logits = module.layer(hidden_states)
    weights, ids = route(logits, hidden_states.dtype)
    # Its experts take their tokens in one run each.
    order = ids.flatten().argsort()
    run_lengths = ids.flatten().bincount(minlength=logits.shape[1]).tolist()
    return order, order // ids.shape[1], weights.flatten()[order], run_lengths, logits.float()


def _zaya(
    module: Module, route: Route, hidden_states: Tensor, router_states: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    states = module.down_proj(hidden_states)
    if module.use_eda and router_states is not None:
        states = states + router_states * module.router_states_scale
    logits = _rows(module.router_mlp(states))
    weights, ids = route(logits, logits.dtype, bias=module.balancing_biases.float())
    # The last column is no expert. Its tokens visit the first, to no effect.
    real = ids < module.num_experts
    return logits, weights * real, ids * real, states


_BIAS_IN_GATE = {"logit_bias": False}
_NO_IMAGES = {"vl_bias": "none"}
_UNSCALED = {"scale": 1.0}
_AFTER_GATE = "route_tokens_to_experts"

_CLASSES: list[tuple[Adapter, str]] = [
    (
        Adapter(_plain),
        """Cohere2MoeTopKRouter FlexOlmoTopKRouter MellumTopKRouter Mistral4TopkRouter OlmoeTopKRouter
        Qwen2MoeTopKRouter Qwen3MoeTopKRouter Qwen3NextTopKRouter Qwen3OmniMoeTalkerTextTopKRouter
        Qwen3OmniMoeThinkerTextTopKRouter Qwen3VLMoeTextTopKRouter Qwen3_5MoeTopKRouter Qwen4ExpTextTopKRouter""",
    ),
    (
        Adapter(_deepseek_v3),
        """AXK1TopkRouter AXK2TopkRouter DeepseekV32TopkRouter DeepseekV3TopkRouter Dots1TopkRouter ExaoneMoeTopkRouter
        Glm4MoeLiteTopkRouter Glm4MoeTopkRouter Glm4vMoeTextTopkRouter Glm5NextTextTopkRouter GlmMoeDsaTopkRouter
        HYV4TopkRouter KimiLinearTopkRouter MiMoV2FlashTopkRouter NemotronHTopkRouter SolarOpenTopkRouter""",
    ),
    (Adapter(_afmoe, fixed={"score": "sigmoid", "renormalize": True, "groups": 1}), "AfmoeTokenChoiceRouter"),
    (Adapter(_aria, _AFTER_GATE), "AriaExperts"),
    (Adapter(_dbrx, _AFTER_GATE), "DbrxFFN"),
    (Adapter(_deepseek_v2), "DeepseekOcr2TextTopkRouter DeepseekV2TopkRouter"),
    (Adapter(_deepseek_v4, fields=_NO_IMAGES), "DeepseekV4TopKRouter"),
    (Adapter(_deepseek_v4_hash, fields={**_NO_IMAGES, "bias": "none"}), "DeepseekV4HashRouter"),
    (Adapter(_ernie), "Ernie4_5_MoeTopKRouter Ernie4_5_VLMoeMoeTopKRouter"),
    (Adapter(_gemma), "DiffusionGemmaTextRouter Gemma4TextRouter"),
    (Adapter(_gpt_oss, fields=_BIAS_IN_GATE), "GptOssTopKRouter"),
    (Adapter(_granite), "GraniteMoeHybridTopKRouter GraniteMoeSharedTopKRouter GraniteMoeTopKRouter"),
    (Adapter(_granite_swa), "GraniteMoeSWATopKRouter"),
    (Adapter(_hunyuan), "HunYuanMoEV1Gate"),
    (Adapter(_hy_v3), "HYV3TopKRouter"),
    (Adapter(_jamba, _AFTER_GATE), "JambaSparseMoeBlock"),
    (Adapter(_jetmoe), "JetMoeTopKGating"),
    (Adapter(_laguna, later_factor="routed_scaling_factor", fixed=_UNSCALED), "LagunaTopKRouter"),
    (Adapter(_lfm2), "Lfm2MoeTopKRouter"),
    (Adapter(_llama4), "Llama4Router"),
    (Adapter(_longcat), "LongcatFlashTopkRouter"),
    (Adapter(_minimax_m2), "MiniMaxM2TopKRouter"),
    (
        Adapter(_minimax_m3, later_factor="routed_scaling_factor", fixed=_UNSCALED),
        "MiniMaxM3VLTopKRouter Step3p7TopKRouter",
    ),
    (Adapter(_mixtral), "MiniMaxTopKRouter MixtralTopKRouter"),
    (Adapter(_privacy_filter, fields=_BIAS_IN_GATE, later_factor="num_experts"), "OpenAIPrivacyFilterTopKRouter"),
    (Adapter(_zaya), "ZayaRouter"),
]

_ADAPTERS = {name: adapter for adapter, names in _CLASSES for name in names.split()}


def adapter_of(module: torch.nn.Module) -> Adapter | None:
    # A subclass, or a model's own code with a class of the same name, may return anything.
    kind = type(module)
    return _ADAPTERS.get(kind.__name__) if kind.__module__.startswith("transformers.models.") else None
