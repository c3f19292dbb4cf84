"""Models as config.json files: the built-in shapes, and the memory that a config needs."""

from typing import Any

Config = dict[str, Any]

_FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
_EVERY_SHAPE = {
    "num_hidden_layers": 4,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "max_position_embeddings": 163840,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
_QWEN3 = _EVERY_SHAPE | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "vocab_size": 151936,
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "rope_theta": 1e6,
    "intermediate_size": 6144,
    "moe_intermediate_size": 768,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
}
# In the three shards, what tensor parallelism divides is divided by 8, and no layer is dense.
_DEEPSEEK_V3 = _EVERY_SHAPE | {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "quantization_config": _FP8,
    "vocab_size": 129280 // 8,
    "hidden_size": 7168,
    "num_attention_heads": 128 // 8,
    "num_key_value_heads": 128 // 8,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "rope_theta": 10000,
    "rope_scaling": {
        "type": "yarn",
        "factor": 40,
        "original_max_position_embeddings": 4096,
        "beta_fast": 32,
        "beta_slow": 1,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
    "intermediate_size": 18432 // 8,
    "moe_intermediate_size": 2048 // 8,
    "first_k_dense_replace": 0,
    "moe_layer_freq": 1,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "n_group": 8,
    "topk_group": 4,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}
_GLM_4_5 = _EVERY_SHAPE | {
    "architectures": ["Glm4MoeForCausalLM"],
    "model_type": "glm4_moe",
    "vocab_size": 151552 // 8,
    "hidden_size": 5120,
    "num_attention_heads": 96 // 8,
    "num_key_value_heads": 8 // 8,
    "head_dim": 128,
    "attention_bias": True,
    "use_qk_norm": True,
    "partial_rotary_factor": 0.5,
    "rope_theta": 1000000,
    "intermediate_size": 12288 // 8,
    "moe_intermediate_size": 1536 // 8,
    "first_k_dense_replace": 0,
    "n_routed_experts": 160,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
}
_TRINITY_LARGE = _EVERY_SHAPE | {
    "architectures": ["AfmoeForCausalLM"],
    "model_type": "afmoe",
    "vocab_size": 200192 // 8,
    "hidden_size": 3072,
    "num_attention_heads": 48 // 8,
    "num_key_value_heads": 8 // 8,
    "head_dim": 128,
    "rope_theta": 10000,
    "sliding_window": 4096,
    "global_attn_every_n_layers": 4,
    "layer_types": ["sliding_attention"] * 3 + ["full_attention"],
    "mup_enabled": True,
    "intermediate_size": 12288 // 8,
    "moe_intermediate_size": 3072 // 8,
    "num_dense_layers": 0,
    "num_experts": 256,
    "num_shared_experts": 1,
    "num_experts_per_tok": 4,
    "n_group": 1,
    "topk_group": 1,
    "score_func": "sigmoid",
    "route_norm": True,
    "route_scale": 2.448,
}
# Qwen's fp8 checkpoint keeps its gates in bf16.
_QWEN3_FP8 = _FP8 | {"modules_to_not_convert": ["lm_head"] + [f"model.layers.{n}.mlp.gate" for n in range(48)]}

SHAPES: dict[str, Config] = {
    "qwen3": _QWEN3,
    "qwen3-fp8": _QWEN3 | {"quantization_config": _QWEN3_FP8},
    "deepseek-v3": _DEEPSEEK_V3,
    "glm-4.5": _GLM_4_5,
    "trinity": _TRINITY_LARGE,
}


def with_layers(config: Config, layers: int) -> Config:
    changed = config | {"num_hidden_layers": layers}
    if kinds := config.get("layer_types"):
        changed["layer_types"] = [kinds[n % len(kinds)] for n in range(layers)]
    return changed


def _first(config: Config, *keys: str) -> int:
    for key in keys:
        if config.get(key):
            return int(config[key])
    raise ValueError(f"the config has no {' or '.join(keys)}")


def _head_size(config: Config) -> int:
    return int(config.get("head_dim") or _first(config, "hidden_size") // _first(config, "num_attention_heads"))


def cache_bytes_per_token(config: Config) -> int:
    if config.get("kv_lora_rank"):
        values = _first(config, "kv_lora_rank") + _first(config, "qk_rope_head_dim")
    else:
        values = 2 * _first(config, "num_key_value_heads", "num_attention_heads") * _head_size(config)
    return 2 * values * _first(config, "num_hidden_layers")


def weight_bytes(config: Config) -> int:
    """An estimate, which takes every layer for an MoE layer."""
    hidden = _first(config, "hidden_size")
    experts = _first(config, "num_experts", "n_routed_experts", "num_local_experts")
    width = _first(config, "moe_intermediate_size", "intermediate_size")
    layer = hidden * (3 * experts * width + 3 * _first(config, "num_attention_heads") * _head_size(config))
    element = 1 if config.get("quantization_config") else 2
    return element * layer * _first(config, "num_hidden_layers") + 4 * hidden * _first(config, "vocab_size")
