"""Subclasses that vLLM builds in place of its routers.

They replace only kernels. Capturing of ids and the choice of an expert backend stay as they are.
"""

from typing import Any

import torch

import moegen
from moegen._engines import check, functions, switch
from moegen._engines.check.routes import same_routes
from moegen._engines.check.tally import Verdict
from moegen._engines.forced import ForcedLayer
from moegen._engines.front import Draw, Foresight, Front, Routed
from moegen._engines.hooks import find, find_function
from moegen._engines.layer import running
from moegen._engines.parts import Part
from moegen._engines.routing import Replicas, Routing
from moegen.vllm import _eplb, _rules
from moegen.vllm._router_probe import compare


def _own_front(router: Part) -> Front | None:
    layer = running.layer
    return layer.front if layer is not None and layer.router is router else None


class MoegenRouter:
    """Goes ahead of one of vLLM's routers among a class's bases."""

    eplb_state: Any
    forced: ForcedLayer | None = None
    # How the class that it replaces is told of padding.
    moegen_guard = "mask"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.moegen_part = Part("a router")
        self._placement = Part("the EPLB step")
        # The latest ids, if they are physical ones already.
        self._placed: list[torch.Tensor] = []
        self._foreseen_dtype: torch.dtype | None = None

    @property
    def supports_monolithic_kernels(self) -> bool:
        # Such a kernel routes for itself. Saying no makes vLLM choose another.
        return switch.distribution_source() is None and getattr(super(), "supports_monolithic_kernels", True)

    def _routing(self, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        """Raises moegen.InputError for what cannot be expressed."""
        raise NotImplementedError

    def moegen_routing(
        self,
        logits: torch.Tensor,
        ids_dtype: torch.dtype | None,
        input_ids: torch.Tensor | None,
        *,
        may_place: bool = False,
        **more: Any,
    ) -> Routing:
        mask = _rules.padding_mask(logits) if self.moegen_guard == "mask" else None
        # Without the mask, only vLLM's step knows which rows to count.
        if may_place and mask is not None and self.eplb_state is not None:
            more["replicas"] = self._replicas(logits)
        return self._routing(logits, input_ids, ids_dtype=ids_dtype, is_padding=mask, served=True, **more)

    def _replicas(self: Any, logits: torch.Tensor) -> Replicas | None:
        """None unless the router can take the EPLB step too. Ids that are captured must be logical ones."""
        shared_columns: int = getattr(self, "num_fused_shared_experts", 0)
        if self.capture_fn is not None or shared_columns:
            return None
        if (reason := self._placement.objection((), logits.device, _eplb.compare, self, logits)) is not None:
            self._placement.leave(reason)
            return None
        return _eplb.replicas_of(self.eplb_state)

    def stock_routing(self, *args: Any, **kwargs: Any) -> Any:
        engine: Any = super()
        return engine._compute_routing(*args, **kwargs)

    def stock_placement(self, ids: torch.Tensor) -> Any:
        engine: Any = super()
        return engine._apply_eplb_mapping(ids)

    def _apply_eplb_mapping(self, topk_ids: torch.Tensor) -> Any:
        return topk_ids if self._placed and self._placed.pop() is topk_ids else self.stock_placement(topk_ids)

    def _judge(
        self,
        routing: Routing,
        ours: tuple[torch.Tensor, torch.Tensor],
        hidden_states: torch.Tensor,
        ids_dtype: torch.dtype | None,
        input_ids: torch.Tensor | None,
    ) -> Verdict:
        theirs = self.stock_routing(hidden_states, routing.logits.clone(), ids_dtype, input_ids=input_ids)
        if not routing.spec.count_load:
            return same_routes(routing, ours, theirs)
        # Experts are compared by their logical ids, and then the replicas that those were given.
        real = Replicas(*(routing.arguments[name] for name in Replicas._fields))
        logical = self.moegen_routing(routing.logits, ids_dtype, input_ids)
        ids = logical.run()[1]
        verdict = same_routes(logical, (ours[0], ids), theirs)
        placed = _eplb.place_as_vllm(self, ids, real._replace(load=real.load.clone()))
        return verdict._replace(differs=verdict.differs | (placed != ours[1]).any(1))

    def _foresight(self, routing: Routing, ids_dtype: torch.dtype | None) -> Foresight | None:
        def foresee(logits: torch.Tensor, draw: Draw) -> Routing:
            return self.moegen_routing(logits, ids_dtype, None, may_place=True, draw=draw)

        self._foreseen_dtype = ids_dtype
        # The gate is not given the tokens' ids.
        return None if "token_ids" in routing.arguments else Foresight(foresee, self.moegen_guard, self.forced)

    def _compute_routing(
        self,
        hidden_states: torch.Tensor,
        router_logits: torch.Tensor,
        indices_type: torch.dtype | None,
        *,
        input_ids: torch.Tensor | None = None,
    ) -> Any:
        part, call = self.moegen_part, (router_logits, indices_type, input_ids)
        outcome: Routed | str
        # vLLM reuses compiled graphs between runs, with the plugin or without. Its MoE op is opaque, so this is rare.
        if torch.compiler.is_compiling():
            outcome = "torch.compile traces it"
        else:
            front = _own_front(part)
            ahead = front.take(router_logits) if front is not None and indices_type is self._foreseen_dtype else None
            outcome = ahead or self._route(front, hidden_states, *call)
        if isinstance(outcome, str):
            part.leave(outcome, forced=self.forced is not None)
            return self.stock_routing(hidden_states, router_logits, indices_type, input_ids=input_ids)
        routing, routed = outcome
        part.is_ours = True
        if check.is_on and self.forced is not None:
            check.leave_out("router", check.FORCED)
        elif check.is_on:
            check.compare("router", router_logits, self._judge, routing, routed, hidden_states, *call[1:])
        self._placed[:] = routed[1:] if "load" in routing.arguments else ()
        return routed

    def _route(
        self,
        front: Front | None,
        hidden_states: torch.Tensor,
        logits: torch.Tensor,
        ids_dtype: torch.dtype | None,
        input_ids: torch.Tensor | None,
    ) -> Routed | str:
        """A text says why the engine is to route."""
        call = logits, ids_dtype, input_ids
        reason = self.moegen_part.objection(logits.dtype, logits.device, compare, self, hidden_states, *call)
        if reason is not None:
            return reason
        # Inside its layer, vLLM's EPLB step is sure to follow.
        may_place, front = front is not None, front or Front()
        try:
            routing = self.moegen_routing(*call, may_place=may_place, draw=front.draw(self.forced))
            reason = routing.obstacle(self.moegen_guard)
            return reason or (routing, front.route(routing, self._foresight(routing, ids_dtype)))
        except moegen.InputError as error:  # raised before anything is launched
            return str(error)


class MoegenTopKRouter(MoegenRouter):
    def _routing(self: Any, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        return _rules.plain(logits, self.top_k, self.scoring_func, self.renormalize, **more)


class MoegenTopKBiasRouter(MoegenRouter):
    def _routing(self: Any, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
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


class MoegenGroupedTopKRouter(MoegenRouter):
    def _routing(self: Any, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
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


class MoegenCustomRouter(MoegenRouter):
    moegen_guard = "none"

    def _routing(self: Any, logits: torch.Tensor, input_ids: torch.Tensor | None, **more: Any) -> Routing:
        if (rule := functions.rule_of(self.custom_routing_function)) is None:
            raise moegen.InputError(functions.UNKNOWN)
        return Routing(logits, self.top_k, rule.score, self.renormalize and rule.may_renormalize, **more)


# By the name of vLLM's class: its module, and what goes ahead of it.
ROUTERS: dict[str, tuple[str, type[MoegenRouter]]] = {
    "FusedTopKRouter": ("fused_topk_router", MoegenTopKRouter),
    "FusedTopKBiasRouter": ("fused_topk_bias_router", MoegenTopKBiasRouter),
    "GroupedTopKRouter": ("grouped_topk_router", MoegenGroupedTopKRouter),
    "CustomRoutingRouter": ("custom_routing_router", MoegenCustomRouter),
}


def subclass(name: str) -> type:
    module, ours = ROUTERS[name]
    path = f"vllm.model_executor.layers.fused_moe.router.{module}:{name}"
    find_function(f"{path}._compute_routing", "self, hidden_states, router_logits, indices_type, *, input_ids=None")
    find_function(f"{path}._apply_eplb_mapping", "self, topk_ids")
    find_function(f"{_rules.BASE_ROUTER}:get_moe_padding_mask", "num_tokens")
    return type(ours.__name__, (ours, find(path)), {"__module__": __name__})
