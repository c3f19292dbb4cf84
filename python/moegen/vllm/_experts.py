"""The steps around the two GEMMs of vLLM's Triton experts. The GEMMs, and the code that calls them, stay vLLM's."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines import kernels, quantizer, tables
from moegen._engines.activation import Formula, Rows
from moegen._engines.combine import Unsummed
from moegen._engines.hooks import find, wrap
from moegen._engines.layer import running
from moegen._engines.sort import Blocks
from moegen.vllm._layer import Trial, VllmLayer
from moegen.vllm._sort_hook import vllms_own_sort

_FUSED_MOE = "vllm.model_executor.layers.fused_moe"
_TRITON = f"{_FUSED_MOE}.experts.triton_moe"
_QUANTIZE = (
    "A, A_scale, quant_dtype, per_act_token_quant, block_shape=None, is_scale_swizzled=True, "
    "is_scale_transposed=False, quantization_emulation=False, mx_alignment=0"
)
_APPLY = (
    "self, output, hidden_states, w1, w2, topk_weights, topk_ids, activation, global_num_experts, expert_map, "
    "a1q_scale, a2_scale, workspace13, workspace2, expert_tokens_meta, apply_router_weight_on_input"
)
_ASSIGN = (
    "topk_ids, config, num_tokens, top_k_num, global_num_experts, expert_map, *, use_int8_w8a16=False, "
    "use_int4_w4a16=False, block_shape=None, ignore_invalid_experts=False, weights_host_resident=False"
)
_SPECIAL_SORTS = ("use_int8_w8a16", "use_int4_w4a16", "weights_host_resident")
_SILU = Formula("silu_and_mul", round_factors=True)


@dataclasses.dataclass
class _Call:
    """One call of the experts."""

    layer: VllmLayer
    experts: Any
    hidden: torch.Tensor
    weights: tuple[torch.Tensor, torch.Tensor]
    ids: torch.Tensor
    positions: torch.Tensor | None = None

    def problem(self) -> tuple[Any, ...]:
        """All that their configuration depends on, but for the rows."""
        dtype, groups = self.experts.quant_config.config_name(self.hidden.dtype), self.experts.block_shape
        return *(each.shape for each in self.weights), self.ids.shape[1], dtype, groups and tuple(groups)

    def rows(self) -> Rows:
        if self.positions is None:
            return Rows(lambda: self.ids.long().view(-1) >= 0)
        indices = self.positions.view(-1)
        return Rows(lambda: indices >= 0, indices)


# One for the process: a layer whose batches overlap on two threads is not followed.
_calls: list[_Call | None] = [None]


def _call() -> _Call | None:
    return _calls[-1] if running.layer is not None else None


def _apply(engine: Callable[..., Any]) -> Callable[..., Any]:
    plain = find(f"{_TRITON}:TritonExperts")

    def apply(
        experts: Any,
        output: torch.Tensor,
        hidden_states: torch.Tensor,
        w1: torch.Tensor,
        w2: torch.Tensor,
        topk_weights: torch.Tensor,
        topk_ids: torch.Tensor,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        given, layer = (experts, output, hidden_states, w1, w2, topk_weights, topk_ids, *args), running.layer
        if not isinstance(layer, VllmLayer) or type(experts) is not plain or not topk_ids.shape[0]:
            return engine(*given, **kwargs)
        if experts._lora_context is not None:
            layer.activation.idle = layer.sum.idle = "LoRA reads the experts' rows"
            return engine(*given, **kwargs)
        if not layer.has_plain_experts:
            # As with pruned experts. What they add to the sum depends on the routes, so no trial is sure to show it.
            layer.op_sums = False
            layer.front.disown_ids()
        _calls.append(_Call(layer, experts, hidden_states, (w1, w2), topk_ids))
        try:
            return engine(*given, **kwargs)
        finally:
            _calls.pop()

    return apply


def _needs_no_sort(slots: int, blocks: Blocks) -> bool:
    """vLLM then gives each slot a block of its own."""
    return blocks.expert_map is None and 4 * slots <= blocks.experts


@functools.lru_cache(maxsize=4096)
def _block_size(rows: int, w1: torch.Size, w2: torch.Size, top_k: int, dtype: str | None, groups: Any) -> int:
    config = find(f"{_TRITON}:try_get_optimal_moe_config")(w1, w2, top_k, dtype, rows, groups and list(groups))
    return int(config["BLOCK_SIZE_M"])


def _blocks_for(problem: tuple[Any, ...], like: Blocks, rows: int) -> Blocks | None:
    if _needs_no_sort(rows * problem[2], like):
        return None
    return Blocks(like.experts, _block_size(rows, *problem), None, like.expert_map)


def _compare_unsorted(engine: Callable[..., Any], like: torch.Tensor, config: dict[str, Any], experts: int) -> None:
    ids = like[:1].clone()
    slots, owners, total = engine(ids, config, 1, ids.shape[1], experts, None)
    if slots is not None or not torch.equal(owners, ids[0]) or int(total) != ids.numel() * config["BLOCK_SIZE_M"]:
        raise moegen.Error("the engine gives other blocks on a probe batch")


def _assign(engine: Callable[..., Any]) -> Callable[..., Any]:
    align = find(f"{_TRITON}:moe_align_block_size")

    def theirs(ids: torch.Tensor, blocks: Blocks) -> Any:
        with vllms_own_sort():
            return align(ids, blocks.size, blocks.experts, blocks.expert_map, ignore_invalid_experts=True)

    def ours(call: _Call, ids: torch.Tensor, config: dict[str, Any], blocks: Blocks) -> tuple[Any, ...] | None:
        sort, front = call.layer.sort, call.layer.front
        if (ahead := front.take_sort(ids, blocks, theirs)) is not None:
            call.positions = ahead.positions
            return ahead[:3]
        if (sorter := sort.sorter(ids, blocks, theirs)) is None:
            return None
        front.expect_sort(ids, blocks, functools.partial(_blocks_for, call.problem(), blocks))
        counting = tables.counting(ids.device)
        if _needs_no_sort(ids.shape[1], blocks):
            objection = sort.objection("unsorted", ids.device, _compare_unsorted, engine, ids, config, blocks.experts)
            if _needs_no_sort(ids.numel(), blocks):
                total = ids.numel() * blocks.size
                if objection is not None or counting is None or total >= len(counting):
                    return None
                # vLLM would spend a launch on filling this in.
                return None, ids.view(-1), counting[total : total + 1]
        if (result := sort.run(sorter, ids, blocks, theirs)) is None:
            return None
        call.positions = result.positions
        return result[:3]

    def assign(
        ids: torch.Tensor, config: dict[str, Any], rows: int, top_k: int, experts: int, expert_map: Any, **options: Any
    ) -> Any:
        is_special = any(map(options.get, _SPECIAL_SORTS))
        is_marked = expert_map is not None and not options.get("ignore_invalid_experts")
        if (call := _call()) is not None and not is_special and not is_marked:
            blocks = Blocks(experts, config["BLOCK_SIZE_M"], None, expert_map)
            if (result := ours(call, ids, config, blocks)) is not None:
                return result
        return engine(ids, config, rows, top_k, experts, expert_map, **options)

    return assign


def _formula(activation: Any, config: Any) -> Formula | None:
    """Those that are bound by memory, where moe-gen's kernel is never the slower one."""
    limit = config.clamp_limit
    match activation.value:
        case "silu":
            return _SILU if limit is None else Formula("clamped_silu", False, (("limit", limit),))
        case "swigluoai":
            return Formula("swigluoai", False)
        case "swigluoai_uninterleave":
            return Formula("clamped_silu", False, (("limit", limit), ("alpha", config.alpha), ("beta", config.beta)))
        case "relu2_no_mul":
            return Formula("relu2", False)
    return None


def _activation(engine: Callable[..., None]) -> Callable[..., None]:
    def activate(experts: Any, activation: Any, output: torch.Tensor, operand: torch.Tensor, **more: Any) -> None:
        def theirs(given: torch.Tensor) -> torch.Tensor:
            out = given.new_empty(len(given), output.shape[1])
            engine(experts, activation, out, given.clone())
            return out

        if (call := _call()) is not None and not more:
            part = call.layer.activation
            if (formula := _formula(activation, experts.activation_config)) is None:
                part.idle = f"it is {activation.value}"
            elif part.into(output, operand, formula, call.rows(), theirs):
                return
        engine(experts, activation, output, operand, **more)

    return activate


def _activation_in_fp8(engine: Callable[..., Any]) -> Callable[..., Any]:
    def activate(operand: torch.Tensor, group_size: int, quant_dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
        is_plain = group_size == quantizer.GROUP and quant_dtype is torch.float8_e4m3fn and not args and not kwargs
        if is_plain and (call := _call()) is not None:
            theirs = functools.partial(engine, group_size=group_size, quant_dtype=quant_dtype)
            formula = _SILU._replace(round_factors=False)
            if (ours := call.layer.activation.in_fp8(operand, formula, "vllm", call.rows(), theirs)) is not None:
                return ours
        return engine(operand, group_size, quant_dtype, *args, **kwargs)

    return activate


def _quantize(engine: Callable[..., Any]) -> Callable[..., Any]:
    has_powers_of_two = find("vllm.utils.deep_gemm:is_deep_gemm_e8m0_used")

    def theirs(rows: torch.Tensor) -> Any:
        return engine(rows, None, torch.float8_e4m3fn, False, [quantizer.GROUP, quantizer.GROUP])

    def quantize(
        rows: torch.Tensor,
        scale: torch.Tensor | None,
        quant_dtype: Any,
        per_act_token_quant: bool,
        block_shape: list[int] | None = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        layer = running.layer
        if layer is not None and quant_dtype is torch.float8_e4m3fn and block_shape is not None:
            is_special = args or options.get("is_scale_transposed") or options.get("quantization_emulation")
            if block_shape[1] == quantizer.GROUP and rows.dim() == 2 and not is_special:
                style = quantizer.Style("vllm", bool(has_powers_of_two()), theirs)
                if (ours := layer.quantizer.quantize(rows, style)) is not None:
                    return ours
        return engine(rows, scale, quant_dtype, per_act_token_quant, block_shape, *args, **options)

    return quantize


def _sum(engine: Callable[..., None]) -> Callable[..., None]:
    def add_up(experts: Any, outputs: torch.Tensor, out: torch.Tensor, ids: Any = None, expert_map: Any = None) -> None:
        def theirs(given: torch.Tensor, into: torch.Tensor) -> torch.Tensor:
            engine(experts, given, into)
            return into

        if (call := _call()) is not None:
            call.layer.quantizer.check_none_is_owed()
        if call is None or (expert_map is not None and call.positions is None):
            engine(experts, outputs, out, ids, expert_map)
            return
        layer, parts = call.layer, Unsummed(outputs, call.positions, 1.0, None, theirs)
        if layer.op_input is not None and layer.op_sums is None and not kernels.is_capturing(out.device):
            layer.trial = Trial.begin(out, layer.op_input)
        if layer.op_input is not None and (layer.op_sums or layer.trial is not None):
            layer.unsummed = parts
        else:
            layer.sum.run(parts, out)

    return add_up


def install() -> None:
    steps = [
        wrap(f"{_TRITON}:TritonExperts.apply", _APPLY, _apply),
        wrap(f"{_TRITON}:_prepare_expert_assignment", _ASSIGN, _assign),
        wrap(f"{_TRITON}:TritonExperts.activation", "self, activation, output, input, **kwargs", _activation),
        wrap(f"{_TRITON}:TritonExperts.moe_sum", "self, input, output, topk_ids=None, expert_map=None", _sum),
        wrap(f"{_TRITON}:moe_kernel_quantize_input", _QUANTIZE, _quantize),
        wrap(f"{_FUSED_MOE}.prepare_finalize.no_dp_ep:moe_kernel_quantize_input", _QUANTIZE, _quantize),
        wrap(
            "vllm._custom_ops:silu_and_mul_per_block_quant",
            "input, group_size, quant_dtype, scale_ub=None, is_scale_transposed=False",
            _activation_in_fp8,
        ),
    ]
    for name in (f"{_TRITON}:moe_align_block_size", "vllm.utils.deep_gemm:is_deep_gemm_e8m0_used"):
        find(name)
    for put in steps:
        put()
