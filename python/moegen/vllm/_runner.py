"""The subclass that vLLM builds in place of its MoERunner, and the ops that stand for it in a compiled graph.

vLLM's own op ends before the scale and the shared expert are applied. These end after that, and _fusion.py widens them
to the gate and to the norms on either side.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from vllm import ir
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner, get_layer_from_name
from vllm.utils.torch_utils import LayerName, direct_register_custom_op

import moegen
from moegen._engines import probe
from moegen._engines.check.values import ROUNDING, close
from moegen._engines.combine import Unsummed
from moegen._engines.norm import NormCall, Normed
from moegen.vllm._layer import VllmLayer, inside_layer, layer_of
from moegen.vllm._routers import MoegenRouter

_library = torch.library.Library("moegen", "FRAGMENT")


class MoegenRunner(MoERunner):  # type: ignore[misc]
    # Whether the layer is one of moe-gen's ops.
    moegen_is_whole = False

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        # LoRA knows an MoE layer by the class that replaces vLLM's, and would pass over a model's own subclass.
        return True if cls is MoegenRunner and MoERunner in other.__mro__ else NotImplemented

    @inside_layer
    def _forward_impl(self, *args: Any, **kwargs: Any) -> Any:
        return super()._forward_impl(*args, **kwargs)

    def _maybe_dispatch(self, hidden_states: torch.Tensor, router_logits: torch.Tensor | None) -> Any:
        # An outer gate runs here, once vLLM has started the shared expert, which would otherwise crowd the first GEMM.
        if router_logits is None and (layer := layer_of(self)).op_input is not None and layer.outer_gate is not None:
            router_logits = _outer_logits(self, layer, hidden_states)
        return super()._maybe_dispatch(hidden_states, router_logits)

    def forward(
        self,
        hidden_states: torch.Tensor,
        router_logits: torch.Tensor,
        input_ids: torch.Tensor | None = None,
        shared_experts_input: torch.Tensor | None = None,
    ) -> Any:
        if (
            not self.moegen_is_whole
            or shared_experts_input is not None
            or hidden_states.dim() != 2
            or hidden_states.shape[1] != self.moe_config.hidden_dim
        ):
            return super().forward(hidden_states, router_logits, input_ids, shared_experts_input)
        call = hidden_states, router_logits if self.gate is None else None, input_ids
        # An eager call is spared the dispatcher.
        if torch.compiler.is_compiling():
            result = torch.ops.moegen.vllm_layer(*call, self._encode_layer_name(), None)
        else:
            result = _summed(self, *call, None)
        return self._maybe_reduce_final_output(result, None, False)


def check_can_be_whole(runner: Any) -> None:
    """Raises unless vLLM's own forward does no more around its op than scale, add the shared expert and reduce."""
    config = runner.moe_config
    if not isinstance(runner._encode_layer_name(), LayerName):
        raise moegen.Error("VLLM_USE_LAYERNAME is off")
    if config.dp_size > 1 or config.pcp_size > 1 or config.is_sequence_parallel or runner._fused_output_is_reduced:
        raise moegen.Error("its ranks exchange tokens")
    if runner.routed_input_transform is not None or runner.routed_output_transform is not None:
        raise moegen.Error("it transforms its tokens")
    if runner._quant_method.has_unpadded_output:
        raise moegen.Error("its expert kernel pads its tokens")

    like = torch.empty(0, config.hidden_dim, dtype=config.in_dtype, device="cpu")
    hidden, routed, shared = (probe.rows_like(like, seed) for seed in range(3))
    has_shared, given = runner.shared_experts is not None, []

    def experts(states: torch.Tensor, *_: object) -> object:
        given.append(states)
        return (shared.clone(), routed.clone()) if has_shared else routed.clone()

    twin = copy.copy(runner)
    vars(twin).update(_forward_entry=experts, _maybe_reduce_final_output=lambda states, *_: states)
    theirs = MoERunner.forward(twin, hidden, hidden)
    probe.require(close(hidden, given[0], 0), "inputs to its experts")
    probe.require(close(runner.routed_scaling_factor * routed + has_shared * shared, theirs, ROUNDING), "sums")


def _logits_of(gate: Any, hidden: torch.Tensor) -> torch.Tensor:
    output = gate(hidden)
    logits: torch.Tensor = output[0] if gate.return_bias else output
    return logits


def _outer_logits(runner: Any, layer: VllmLayer, hidden: torch.Tensor) -> torch.Tensor:
    logits, dtype = _logits_of(layer.outer_gate, hidden), layer.logits_dtype
    # moe-gen's router reads the same values without the model's widening.
    is_ours = isinstance(runner.router, MoegenRouter) and layer.router.reason is None
    return logits if dtype is None or is_ours else logits.to(dtype)


def _sum_of_one(outputs: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    return out.copy_(outputs[:, 0])


def _run_experts(
    runner: Any,
    hidden: torch.Tensor,
    logits: torch.Tensor | None,
    input_ids: torch.Tensor | None,
    logits_dtype: torch.dtype | None,
) -> Unsummed:
    layer = layer_of(runner)
    has_shared, scale = runner.shared_experts is not None, float(runner.routed_scaling_factor)
    layer.op_input, layer.logits_dtype = hidden, logits_dtype
    try:
        with layer:
            result = runner._forward_impl(hidden, logits, hidden if has_shared else None, input_ids)
        parts, trial = layer.unsummed, layer.trial
    finally:
        layer.op_input = layer.unsummed = layer.trial = None
    shared, routed = result if has_shared else (None, result)
    if trial is not None:
        layer.op_sums = torch.equal(trial.marks, routed)
        if not layer.op_sums:
            return _run_experts(runner, trial.hidden, logits, input_ids, logits_dtype)
    if parts is None:
        parts = Unsummed(routed[:, None], None, 1.0, None, _sum_of_one)
    if scale == 1 and shared is None:
        return parts
    plain = parts.engine
    engine = plain if scale == 1 else lambda outputs, out: plain(outputs, out).mul_(scale)
    return Unsummed(parts.outputs, parts.positions, scale, shared, engine)


def _summed(runner: Any, hidden: torch.Tensor, *more: Any) -> torch.Tensor:
    parts = _run_experts(runner, hidden, *more)
    if parts.engine is not _sum_of_one or parts.shared is not None:
        return layer_of(runner).sum.run(parts)
    routed = parts.outputs[:, 0]
    # An op's result must not be its input.
    return routed.clone() if routed.data_ptr() == hidden.data_ptr() else routed.contiguous()


def _norm_call(residual: torch.Tensor | None, weights: torch.Tensor, epsilon: float) -> NormCall:
    def engine(rows: torch.Tensor, added: torch.Tensor | None) -> Normed:
        if added is None:
            return (ir.ops.rms_norm(rows, weights, epsilon).contiguous(),)
        return tuple(each.contiguous() for each in ir.ops.fused_add_rms_norm(rows, added, weights, epsilon))

    return NormCall("vllm", residual, weights, epsilon, engine)


def _runner_named(name: Any) -> Any:
    return get_layer_from_name(name.value)


def _op(fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        tags = (torch.Tag.needs_exact_strides,)
        direct_register_custom_op(function.__name__, function, [], fake, _library, "CompositeExplicitAutograd", tags)

    return register


def _normed_like(rows: torch.Tensor, residual: torch.Tensor | None) -> list[torch.Tensor]:
    return [rows.new_empty(rows.shape) for _ in range(1 if residual is None else 2)]


@_op(lambda hidden, name, experts, dtype: hidden.new_empty((hidden.shape[0], experts), dtype=dtype))
def vllm_gate(hidden: torch.Tensor, name: LayerName, experts: int, dtype: torch.dtype) -> torch.Tensor:
    return _logits_of(layer_of(_runner_named(name)).outer_gate, hidden).to(dtype).contiguous()


@_op(lambda rows, name, residual, weights, epsilon: _normed_like(rows, residual))
def vllm_norm(
    rows: torch.Tensor, name: LayerName, residual: torch.Tensor | None, weights: torch.Tensor, epsilon: float
) -> list[torch.Tensor]:
    return list(layer_of(_runner_named(name)).norm.run(rows, _norm_call(residual, weights, epsilon)))


@_op(lambda hidden, *_: hidden.new_empty(hidden.shape))
def vllm_layer(
    hidden: torch.Tensor,
    logits: torch.Tensor | None,
    input_ids: torch.Tensor | None,
    name: LayerName,
    logits_dtype: torch.dtype | None,
) -> torch.Tensor:
    """Without `logits`, the layer's gate gives them."""
    return _summed(_runner_named(name), hidden, logits, input_ids, logits_dtype)


@_op(lambda hidden, logits, input_ids, name, logits_dtype, residual, *_: _normed_like(hidden, residual))
def vllm_layer_and_norm(
    hidden: torch.Tensor,
    logits: torch.Tensor | None,
    input_ids: torch.Tensor | None,
    name: LayerName,
    logits_dtype: torch.dtype | None,
    residual: torch.Tensor | None,
    weights: torch.Tensor,
    epsilon: float,
) -> list[torch.Tensor]:
    runner = _runner_named(name)
    parts = _run_experts(runner, hidden, logits, input_ids, logits_dtype)
    return list(layer_of(runner).sum.with_norm(parts, _norm_call(residual, weights, epsilon)))
