"""SGLang's HashTopK, which takes a token's experts from a table, as DeepSeek-V4's first layers do."""

from typing import Any

import torch
from sglang.srt.layers.moe import topk

import moegen
from moegen._engines import check, probe
from moegen._engines.check.routes import same_routes
from moegen._engines.check.tally import Verdict
from moegen._engines.hooks import find_function
from moegen._engines.parts import Part
from moegen._engines.routing import Routing
from moegen.sglang._stock import unobserved

_PARAMETERS = (
    "self, hidden_states, router_logits, input_ids, num_token_non_padded=None, expert_location_dispatch_info=None"
)


def _routing(layer: Any, logits: torch.Tensor, tokens: torch.Tensor, valid_rows: Any, info: Any) -> Routing:
    shared, factor = layer.num_shared_topk_slots, layer.routed_scaling_factor
    if layer.score_func != "sqrtsoftplus":
        raise moegen.InputError(f"scoring_func is {layer.score_func!r}")
    if topk.has_per_rank_fused_shared_slots(shared) or (info is not None and info.ep_dispatch_algorithm != "static"):
        raise moegen.InputError("its experts are placed anew at each step, or each rank has a shared one")
    return Routing(
        logits,
        layer.topk - shared,
        layer.score_func,
        True,
        has_epsilon=True,
        scale=factor if layer.apply_routed_scaling_factor_on_output else 1.0,
        table=layer.tid2eid,
        token_ids=tokens,
        shared_experts=shared,
        shared_id=layer.num_experts,
        shared_weight=1 / factor,
        expert_map=None if info is None else info.partial_logical_to_rank_dispatch_physical_map,
        valid_rows=valid_rows,
        served=True,
    )


def replace(layer: Any, part: Part) -> None:
    find_function("sglang.srt.layers.moe.hash_topk:HashTopK.forward", _PARAMETERS)
    if layer.enable_waterfill:
        raise moegen.Error("Waterfill places its shared expert")
    engine = layer.forward

    def theirs(logits: torch.Tensor, *more: Any) -> Any:
        with unobserved():
            return engine(logits, logits, *more)[:2]

    def compare(like: torch.Tensor, tokens_like: torch.Tensor, valid_rows: Any, info: Any) -> None:
        logits = probe.normal(probe.ROWS, like.shape[1], seed=0).to(like)
        tokens = (17 * torch.arange(probe.ROWS, device="cpu") % len(layer.tid2eid)).to(tokens_like)
        given = logits, tokens, None if valid_rows is None else torch.full_like(valid_rows, probe.LIVE_ROWS), info
        routing = _routing(layer, *given)
        probe.check_routed(routing.spec, routing.run(), theirs(*given))

    def judge(routing: Routing, ours: tuple[torch.Tensor, torch.Tensor], given: tuple[Any, ...]) -> Verdict:
        return same_routes(routing, ours, theirs(*given))

    def route(*given: Any) -> Any:
        """The output, or why the router cannot run."""
        logits = given[0]
        if (reason := part.objection(logits.dtype, logits.device, compare, *given)) is not None:
            return reason
        try:
            routing = _routing(layer, *given)
            if (reason := routing.obstacle("count")) is not None:
                return reason
            weights, ids = routing.run()
        except moegen.InputError as error:  # raised before anything is launched
            return str(error)
        topk.get_global_expert_distribution_recorder().on_select_experts(topk_ids=ids[:, : routing.spec.top_k])
        if check.is_on:
            check.compare("router", logits, judge, routing, (weights, ids), given)
        return topk.StandardTopKOutput(weights, ids, logits)

    def forward(
        hidden_states: torch.Tensor, router_logits: torch.Tensor, input_ids: torch.Tensor, *a: Any, **k: Any
    ) -> Any:
        outcome = "the model names the padding or the placement itself" if a or k else None
        outcome = outcome or route(router_logits, input_ids, *layer.routing_inputs())
        if not isinstance(outcome, str):
            part.is_ours = True
            return outcome
        part.leave(outcome)
        return engine(hidden_states, router_logits, input_ids, *a, **k)

    layer.forward = forward
