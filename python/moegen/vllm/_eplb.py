"""vLLM's EPLB step, which picks a replica of each expert and counts it, as a part of the router."""

import copy
from typing import Any

import torch

import moegen
from moegen._engines import probe
from moegen._engines.routing import Replicas, Routing


def replicas_of(state: Any) -> Replicas:
    return Replicas(
        state.logical_to_physical_map, state.logical_replica_count, state.expert_load_view, state.should_record_tensor
    )


def place_as_vllm(router: Any, ids: torch.Tensor, replicas: Replicas) -> torch.Tensor:
    """vLLM's own step, on these tensors. No row is padding."""
    twin, state = copy.copy(router), copy.copy(router.eplb_state)
    state.logical_to_physical_map, state.logical_replica_count = replicas[:2]
    state.expert_load_view, state.should_record_tensor = replicas[2:]
    state.num_unpadded_tokens_tensors = [torch.full_like(each, len(ids)) for each in state.num_unpadded_tokens_tensors]
    vars(twin)["eplb_state"] = state
    placed: torch.Tensor = twin.stock_placement(ids)
    return placed


def compare(router: Any, like: torch.Tensor) -> None:
    """On a map of the probe's own, since a server starts with one that changes nothing."""
    real, experts = replicas_of(router.eplb_state), like.shape[1]
    width = min(3, real.replica_map.shape[1])
    places = torch.arange(experts * width, device="cpu").flip(0).view(experts, width)
    counts = 1 + torch.arange(experts, device="cpu") % width
    ours, theirs = (
        Replicas(
            places.to(real.replica_map),
            counts.to(real.replica_count),
            real.load.new_zeros(places.numel()),
            torch.ones_like(real.record_load),
        )
        for _ in range(2)
    )
    logits = probe.normal(probe.ROWS, experts, seed=0).to(like)
    logical, placed = (Routing(logits, router.top_k, "softmax", True, replicas=each).run()[1] for each in (None, ours))
    if not torch.equal(placed, place_as_vllm(router, logical, theirs)) or not torch.equal(ours.load, theirs.load):
        raise moegen.Error("the engine places or counts experts otherwise on a probe batch")
