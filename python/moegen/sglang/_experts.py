"""The steps around the two GEMMs of SGLang's Triton experts. The GEMMs, and their caller, stay SGLang's."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch

from moegen._engines import quantizer
from moegen._engines.activation import Formula, Rows
from moegen._engines.combine import Unsummed
from moegen._engines.hooks import find, wrap
from moegen._engines.layer import running
from moegen._engines.sort import Blocks
from moegen.sglang._layer import SglangLayer
from moegen.sglang._pending import PendingSum

_FUSED_MOE = "sglang.srt.layers.moe.moe_runner.triton_utils.fused_moe"
_KERNELS = "sglang.kernels.ops.moe.fused_moe_triton_kernels"
_EXPERTS = (
    "hidden_states, w1, w2, topk_output, moe_runner_config, b1=None, b2=None, use_fp8_w8a8=False, use_int8_w8a8=False, "
    "use_int8_w8a16=False, use_int4_w4a16=False, per_channel_quant=False, w1_scale=None, w2_scale=None, w1_zp=None, "
    "w2_zp=None, a1_scale=None, a2_scale=None, block_shape=None, a1_q=None, fuse_swiglu_interleaved=False, "
    "w2_block_shape=None"
)
_CONFIGURE = (
    "w1_shape, w2_shape, top_k, dtype, M, is_marlin=False, block_shape=None, per_channel_quant=False, "
    "return_down_config=False"
)
_ALIGN = (
    "topk_ids, block_size, num_experts, ignore_invalid_expert=False, *, return_inactive_prefix_count=False, "
    "pad_expert_ids=False"
)
_ACTIVATE = (
    "input, out=None, expert_ids=None, expert_step=1, *, sorted_token_ids=None, num_tokens_post_padded=None, "
    "num_valid_tokens=0"
)
_SUM = (
    "intermediate_cache3, out_hidden_states, routed_scaling_factor, no_combine=False, "
    "use_fused_moe_sum_all_reduce=False, out_slice=None, _use_intermediate=True"
)
_SILU = Formula("silu_and_mul", round_factors=False)


@dataclasses.dataclass
class _Call:
    """One call of the experts."""

    layer: SglangLayer
    ids: torch.Tensor
    # Whether the sort may drop slots of -1. SGLang's gives them blocks, whose rows its GEMMs fill with zeros.
    may_drop: bool
    # From a row count to the size of the blocks.
    block_size: Callable[[int], int] | None = None
    positions: torch.Tensor | None = None
    pending: PendingSum | None = None


_calls: list[_Call | None] = [None]


def _call() -> _Call | None:
    return None if torch.compiler.is_compiling() else _calls[-1]


def _experts(engine: Callable[..., Any]) -> Callable[..., Any]:
    def run(
        hidden_states: Any, w1: Any, w2: Any, topk_output: Any, moe_runner_config: Any, *args: Any, **more: Any
    ) -> Any:
        given = hidden_states, w1, w2, topk_output, moe_runner_config, *args
        layer = None if torch.compiler.is_compiling() else running.layer
        if not isinstance(layer, SglangLayer) or args or not len(hidden_states):
            return engine(*given, **more)
        ids = topk_output[1]
        if not layer.keeps_ids:
            layer.front.disown_ids()
        # A scale for the whole tensor would be taken from the rows that were never written too.
        has_one_scale = more.get("use_fp8_w8a8") and not more.get("block_shape") and not more.get("per_channel_quant")
        is_summed = not moe_runner_config.no_combine and ids.shape[1] > 1 and ids.dtype is torch.int32
        call = _Call(layer, ids, may_drop=(is_summed and not has_one_scale) or layer.front.has_no_gaps(ids))
        _calls.append(call)
        try:
            result = engine(*given, **more)
        finally:
            _calls.pop()
        return result if call.pending is None else call.pending

    return run


def _configure(engine: Callable[..., Any]) -> Callable[..., Any]:
    @functools.lru_cache(maxsize=4096)
    def block_size(problem: tuple[Any, ...], groups: tuple[int, ...], per_channel: bool, rows: int) -> int:
        return int(
            engine(*problem, rows, block_shape=list(groups) or None, per_channel_quant=per_channel)["BLOCK_SIZE_M"]
        )

    def configure(*args: Any, **kwargs: Any) -> Any:
        if (call := _call()) is not None:
            groups, per_channel = tuple(kwargs.get("block_shape") or ()), kwargs.get("per_channel_quant", False)
            call.block_size = functools.partial(block_size, args[:4], groups, per_channel)
        return engine(*args, **kwargs)

    return configure


def _blocks(slots: int, experts: int, size: int) -> Blocks:
    """As long as SGLang's, which has room for one more expert."""
    length = slots + min(slots, experts + 1) * (size - 1)
    return Blocks(experts, size, length + -length % 4)


def _align(engine: Callable[..., Any]) -> Callable[..., Any]:
    def theirs(ids: torch.Tensor, blocks: Blocks) -> Any:
        return engine(ids, blocks.size, blocks.experts)

    def ours(call: _Call, ids: torch.Tensor, size: int, experts: int) -> tuple[torch.Tensor, ...] | None:
        sort, front, columns = call.layer.sort, call.layer.front, ids.shape[1]
        if not call.may_drop:
            sort.idle = "its experts need rows for the slots that have no expert"
            return None
        blocks = _blocks(ids.numel(), experts, size)
        if (result := front.take_sort(ids, blocks, theirs)) is None:
            if (sorter := sort.sorter(ids, blocks, theirs)) is None:
                return None
            if (size_for := call.block_size) is not None:
                front.expect_sort(ids, blocks, lambda rows: _blocks(rows * columns, experts, size_for(rows)))
            if (result := sort.run(sorter, ids, blocks, theirs)) is None:
                return None
        call.positions = None if front.has_no_gaps(ids) else ids
        return result[:3]

    def align(topk_ids: torch.Tensor, block_size: int, num_experts: int, *args: Any, **kwargs: Any) -> Any:
        call = None if args or kwargs else _call()
        result = None if call is None else ours(call, topk_ids, block_size, num_experts)
        return engine(topk_ids, block_size, num_experts, *args, **kwargs) if result is None else result

    return align


def _rows(call: _Call, count: int, row_filter: dict[str, Any]) -> Rows:
    if (total := row_filter.get("num_tokens_post_padded")) is None:
        indices = None if call.layer.front.has_no_gaps(call.ids) else row_filter.get("expert_ids")
        return Rows(lambda: call.ids.view(-1) >= 0, indices)

    def is_live() -> torch.Tensor:
        """The rows are in the order of the sort."""
        places = torch.arange(count, device=total.device)
        slots = row_filter["sorted_token_ids"]
        slots = slots[places.clamp(max=len(slots) - 1)].long().masked_fill(places >= total, call.ids.numel())
        return torch.nn.functional.pad(call.ids.view(-1), (0, 1), value=-1)[slots] >= 0

    return Rows(is_live, total=total)


def _activation(engine: Callable[..., Any]) -> Callable[..., Any]:
    def activate(operand: torch.Tensor, out: torch.Tensor | None = None, *args: Any, **row_filter: Any) -> Any:
        if (call := _call()) is not None and out is not None and not args:
            rows = _rows(call, len(operand), row_filter)
            if call.layer.activation.into(out, operand, _SILU, rows, engine):
                return out
        return engine(operand, out, *args, **row_filter)

    return activate


def _quantize(style: quantizer.Style, *, is_sorted: bool) -> Callable[[Any], Callable[..., Any]]:
    """For sorted rows, SGLang's kernel skips the padding, and is replaced only by the activation's ending."""
    known = {"sorted_token_ids", "num_tokens_post_padded", "num_valid_tokens"} if is_sorted else set()

    def around(engine: Callable[..., Any]) -> Callable[..., Any]:
        def quantize(rows: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            group = (kwargs.get("group_size"), *args) if is_sorted else args
            is_plain = group == (quantizer.GROUP,) and kwargs.keys() - {"group_size"} <= known and rows.dim() == 2
            call = _call() if is_plain else None
            ours = None if call is None else call.layer.quantizer.quantize(rows, style, alone=not is_sorted)
            return engine(rows, *args, **kwargs) if ours is None else ours

        return quantize

    return around


def _sum(engine: Callable[..., Any]) -> Callable[..., Any]:
    def add_up(
        intermediate_cache3: torch.Tensor, out_hidden_states: torch.Tensor, routed_scaling_factor: Any, **more: Any
    ) -> Any:
        if (call := _call()) is not None:
            call.layer.quantizer.check_none_is_owed()
        if call is None or more.get("use_fused_moe_sum_all_reduce") or not more.get("_use_intermediate", True):
            return engine(intermediate_cache3, out_hidden_states, routed_scaling_factor, **more)
        layer, scale = call.layer, 1.0 if routed_scaling_factor is None else float(routed_scaling_factor)
        parts = Unsummed(
            intermediate_cache3, call.positions, scale, None, lambda rows, out: engine(rows, out, scale), call.ids
        )
        if layer.meets_norm or layer.adds_shared:
            call.pending = PendingSum.of(layer.sum, parts, out_hidden_states, layer.meets_norm)
        else:
            layer.sum.run(parts, out_hidden_states)
        return out_hidden_states

    return add_up


def install() -> None:
    quantize = find(f"{_KERNELS}:sglang_per_token_group_quant_fp8")
    style = quantizer.Style("sglang", False, lambda rows: quantize(rows, quantizer.GROUP))
    steps = [
        wrap(f"{_FUSED_MOE}:fused_experts", _EXPERTS, _experts),
        wrap(f"{_FUSED_MOE}:try_get_optimal_moe_config", _CONFIGURE, _configure),
        wrap(f"{_FUSED_MOE}:moe_align_block_size", _ALIGN, _align),
        wrap(f"{_FUSED_MOE}:silu_and_mul", _ACTIVATE, _activation),
        wrap(f"{_FUSED_MOE}:moe_combine_topk", _SUM, _sum),
        wrap(f"{_KERNELS}:sglang_per_token_group_quant_fp8", None, _quantize(style, is_sorted=False)),
        wrap(f"{_FUSED_MOE}:per_token_group_quant", None, _quantize(style, is_sorted=True)),
    ]
    for put in steps:
        put()
