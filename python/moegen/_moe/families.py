"""What a config says of a layer besides its router."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from moegen import _native
from moegen._errors import InputError


class _Family(NamedTuple):
    """The keys that hold its sizes."""

    width: str = "moe_intermediate_size"
    # The shared expert is as wide as this many routed ones,
    shared_count: str | None = None
    # or has a width and a gate of its own.
    gated_shared_width: str | None = None
    # gpt-oss has biases everywhere, and an activation that its config does not name.
    is_gpt_oss: bool = False


_DEEPSEEK_TYPES = ("deepseek_v2", "deepseek_v3", "deepseek_v32", "dots1", "glm4_moe", "glm4_moe_lite", "glm_moe_dsa")
FAMILIES = {
    **dict.fromkeys((*_DEEPSEEK_TYPES, "mistral4", "solar_open"), _Family(shared_count="n_shared_experts")),
    **dict.fromkeys(("afmoe", "exaone_moe"), _Family(shared_count="num_shared_experts")),
    **dict.fromkeys(
        ("qwen2_moe", "qwen3_5_moe", "qwen3_next"), _Family(gated_shared_width="shared_expert_intermediate_size")
    ),
    **dict.fromkeys(("lfm2_moe", "qwen3_moe", "qwen3_vl_moe"), _Family()),
    **dict.fromkeys(("flex_olmo", "minimax_m2", "mixtral", "olmoe", "phimoe"), _Family(width="intermediate_size")),
    "gpt_oss": _Family(width="intermediate_size", is_gpt_oss=True),
}
_ALIASES = {"kimi_k2": "deepseek_v3"}
_FORMULAS = {
    "silu": "silu_and_mul",
    "swish": "silu_and_mul",
    "gelu": "gelu_and_mul",
    "gelu_pytorch_tanh": "gelu_tanh_and_mul",
}


def _keys_of(model: _native.Model, layer: int | None) -> Mapping[str, Any]:
    keys: dict[str, Any] = json.loads(model.keys())
    for number, own in (keys.get("per_layer_config") or {}).items():
        if layer is not None and _whole_number(number) == layer:
            keys |= own
    return keys


def _whole_number(value: Any) -> int | None:
    """As for the router's keys, 8, 8.0 and "8" are all 8."""
    try:
        return int(float(value)) if float(value).is_integer() else None
    except (TypeError, ValueError):
        return None


def layer_of(model: _native.Model, layer: int | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The layer's keywords. Those that are `given` are not read."""
    keys, model_type = _keys_of(model, layer), model.model_type.removesuffix("_text")
    model_type = _ALIASES.get(model_type, model_type)
    if model_type not in FAMILIES:
        raise InputError(
            f"the experts of {model_type} are not known; those of {', '.join(sorted(FAMILIES))} are. "
            "Name one of them with like=, or give the sizes to MoE(Router.from_config(config), ...)"
        )
    family = FAMILIES[model_type]

    def size(key: str, keyword: str) -> int:
        if (number := _whole_number(keys.get(key))) is None:
            raise InputError(f"the config's {key} must be an integer, not {keys.get(key)!r}; or give {keyword}=")
        return number

    made = dict(given)
    for keyword, key in (("hidden_size", "hidden_size"), ("width", family.width)):
        if keyword not in made:
            made[keyword] = size(key, keyword)
    if "shared_width" not in made and family.shared_count:
        made["shared_width"] = made["width"] * size(family.shared_count, "shared_width")
    if "shared_width" not in made and family.gated_shared_width:
        made["shared_width"] = size(family.gated_shared_width, "shared_width")
    made.setdefault("gate_shared", bool(family.gated_shared_width and made["shared_width"]))
    made.setdefault("expert_biases", family.is_gpt_oss)
    if "activation" not in made:
        made["activation"] = _gpt_oss_activation(keys) if family.is_gpt_oss else _formula_of(keys, model_type)
    return made


def _gpt_oss_activation(keys: Mapping[str, Any]) -> dict[str, Any]:
    # transformers reads the first, and SGLang the second.
    alphas = [keys[key] for key in ("swiglu_alpha", "hidden_act_alpha") if keys.get(key) is not None]
    if alphas and alphas[0] != alphas[-1]:
        raise InputError("the config's swiglu_alpha and hidden_act_alpha mean the same, but differ; give activation=")
    return {"formula": "swigluoai", "limit": keys.get("swiglu_limit"), "alpha": alphas[0] if alphas else None}


def _formula_of(keys: Mapping[str, Any], model_type: str) -> str:
    for key in ("swiglu_limit", "swiglu_limits", "swiglu_alpha"):
        value = keys.get(key)
        if any(value) if isinstance(value, list) else value:
            raise InputError(
                f"the config's {key} asks for another activation than transformers gives {model_type}. "
                "Settle it with activation=, such as {'formula': 'clamped_silu', 'limit': 10}"
            )
    name = keys.get("hidden_act", "silu")
    if (formula := _FORMULAS.get(str(name).strip().lower())) is None:
        raise InputError(
            f"the config's hidden_act must be one of {', '.join(_FORMULAS)}, not {name!r}; or give activation="
        )
    return formula
