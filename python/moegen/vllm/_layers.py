"""Subclasses that vLLM builds in place of its routers and its gate.

They replace only the kernel. Capturing of ids, EPLB and the choice of an expert backend stay as they are.
"""

from typing import Any

import torch
from vllm import envs
from vllm.model_executor.custom_op import PluggableLayer, op_registry_oot
from vllm.model_executor.layers.fused_moe.router.base_router import BaseRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_bias_router import FusedTopKBiasRouter
from vllm.model_executor.layers.fused_moe.router.fused_topk_router import FusedTopKRouter
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.model_executor.layers.fused_moe.router.grouped_topk_router import GroupedTopKRouter

import moegen
from moegen._engines import switch
from moegen._engines.fallback import leave_to_engine
from moegen._engines.forced import ForcedLayer
from moegen._engines.gate import gate_logits
from moegen._engines.routing import Routing
from moegen.vllm import _rules


class MoegenRouter:
    """Goes ahead of one of vLLM's routers among a class's bases."""

    forced: ForcedLayer | None = None

    @property
    def supports_monolithic_kernels(self) -> bool:
        # Such a kernel routes for itself. Saying no makes vLLM choose another.
        return switch.distribution_source() is None

    def _routing(self, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        """Raises moegen.InputError for what cannot be expressed."""
        raise NotImplementedError

    def _compute_routing(
        self,
        hidden_states: torch.Tensor,
        router_logits: torch.Tensor,
        indices_type: torch.dtype | None,
        *,
        input_ids: torch.Tensor | None = None,
    ) -> Any:
        reason: str | None
        # vLLM reuses compiled graphs between runs, with the plugin or without. Its MoE op is opaque, so this is rare.
        if torch.compiler.is_compiling():
            reason = "torch.compile traces it"
        else:
            try:
                routing = self._routing(
                    router_logits,
                    input_ids,
                    ids_dtype=indices_type,
                    is_padding=_rules.padding_mask(router_logits),
                    draw=None if self.forced is None else self.forced.draw(),
                    served=True,
                )
                if (reason := routing.obstacle("mask")) is None:
                    return routing.run()
            except moegen.InputError as error:  # raised before anything is launched
                reason = str(error)
        leave_to_engine("a router", reason, forced=self.forced is not None)
        engine: BaseRouter = super()
        return engine._compute_routing(hidden_states, router_logits, indices_type, input_ids=input_ids)


class MoegenTopKRouter(MoegenRouter, FusedTopKRouter):  # type: ignore[misc]
    def _routing(self, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        return _rules.plain(logits, self.top_k, self.scoring_func, self.renormalize, **more)


class MoegenTopKBiasRouter(MoegenRouter, FusedTopKBiasRouter):  # type: ignore[misc]
    def _routing(self, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        return _rules.biased(
            logits,
            self.top_k,
            self.scoring_func,
            self.renormalize,
            self._hash_indices_table,
            self.bias_vl,
            bias=self.e_score_correction_bias,
            token_ids=input_ids,
            image_token_lo=self.image_sentinel_lo,
            scale=self.routed_scaling_factor,
            shared_experts=self.num_fused_shared_experts,
            shared_id=self.global_num_experts,
            shared_weight=self.shared_expert_weight,
            **more,
        )


class MoegenGroupedTopKRouter(MoegenRouter, GroupedTopKRouter):  # type: ignore[misc]
    def _routing(self, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        # vLLM routes such a layer by another rule, without groups.
        if logits.shape[-1] <= self.num_expert_group:
            raise moegen.InputError("its groups have fewer than two experts")
        return _rules.grouped(
            logits,
            self.top_k,
            self.scoring_func,
            self.renormalize,
            self.e_score_correction_bias,
            groups=self.num_expert_group,
            groups_kept=self.topk_group,
            scale=self.routed_scaling_factor,
            **more,
        )


class MoegenGateLinear(GateLinear):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._batch_invariant = envs.VLLM_BATCH_INVARIANT

    def forward(self, x: torch.Tensor) -> Any:
        if self._batch_invariant:
            leave_to_engine("the gate", "VLLM_BATCH_INVARIANT asks for one GEMM at every row count")
        elif not self.is_unquantized or self.bias is not None:
            leave_to_engine("the gate", "it is quantised or has a bias")
        elif (logits := gate_logits(x, self.weight, self.out_dtype or self.weight.dtype)) is not None:
            return (logits, None) if self.return_bias else logits
        return super().forward(x)


def install() -> None:
    for layer in (MoegenTopKRouter, MoegenTopKBiasRouter, MoegenGroupedTopKRouter, MoegenGateLinear):
        name = layer.__bases__[-1].__name__
        if name not in op_registry_oot:
            PluggableLayer.register_oot(layer, name=name)
        elif op_registry_oot[name] is not layer:
            leave_to_engine(name, "another plugin has replaced it")
