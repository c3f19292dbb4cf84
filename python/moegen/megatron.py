"""A router for Megatron-Core, which is given to it as `MoESubmodules(..., router=moegen.megatron.TopKRouter)`."""

import functools
from typing import Any

import torch
from megatron.core.transformer.moe import moe_utils, router
from torch import Tensor

from moegen._balance import Balance
from moegen._errors import InputError
from moegen._router import Router

__all__ = ["TopKRouter", "spec_of"]


def spec_of(config: Any) -> dict[str, Any]:
    """The fields of the router that a TransformerConfig describes."""
    top_k, score = config.moe_router_topk, config.moe_router_score_function
    spec = {"experts": config.num_moe_experts, "top_k": top_k, "score": score}
    spec["scale"] = config.moe_router_topk_scaling_factor or 1
    if score == "softmax":
        spec["renormalize"] = not config.moe_router_pre_softmax
    else:
        spec |= {"renormalize": top_k > 1, "epsilon": 1e-20}
        spec["bias"] = "score" if config.moe_router_enable_expert_bias else "none"
    if (kept := config.moe_router_group_topk) and config.moe_router_num_groups != 1:
        spec |= {"groups": config.moe_router_num_groups, "groups_kept": kept, "group_top": top_k // kept}
        if spec["group_top"] > 1 and score == "softmax" and not config.moe_router_pre_softmax:
            raise InputError("moe-gen does not value a group by a sum of logits; set moe_router_pre_softmax")
    return spec


def _check_supported(config: Any) -> None:
    balancing = config.moe_router_load_balancing_type
    for name in ("sinkhorn", "quantile_balancing"):
        if name in balancing:
            raise InputError(f"moegen.megatron has no moe_router_load_balancing_type {name}")
    for name in ("moe_num_hash_layers", "moe_virtual_expert_load_balance", "moe_router_fusion"):
        if getattr(config, name):
            raise InputError(f"moegen.megatron cannot go with {name}")
    if config.moe_router_dtype == "fp64":
        raise InputError("moegen.megatron cannot go with the moe_router_dtype fp64")


@functools.cache
def _kernel(kind: type, **fields: Any) -> Any:
    # Under PDL a later kernel could start, in the memory of a freed tensor, while this one still reads it.
    return kind(**fields, pdl=False)


class TopKRouter(router.TopKRouter):  # type: ignore[misc]
    """Megatron's own parameters, buffers, reductions and logs, around moe-gen's kernels."""

    def __init__(self, config: Any, *arguments: Any, **keywords: Any) -> None:
        _check_supported(config)
        super().__init__(config, *arguments, **keywords)
        self._spec = spec_of(config)
        _kernel(Router, **self._spec)  # A bad config is refused now, and not at the first step.

    def routing(
        self,
        logits: Tensor,
        padding_mask: Tensor | None = None,
        input_ids: Tensor | None = None,
        packed_seq_params: Any = None,
    ) -> tuple[Tensor, Tensor]:
        """Gives the dense weights and the map of the experts that each row goes to."""
        sequences = logits.shape[1]
        is_padding = None if padding_mask is None else padding_mask.reshape(-1).contiguous()
        logits = self.apply_z_loss(logits.view(-1, self.num_experts), padding_mask=is_padding)
        probs, ids, chose_plainly = self._route(logits)
        routing_map = torch.zeros_like(logits, dtype=torch.bool).scatter_(1, ids, value=True)
        if self.config.moe_expert_capacity_factor is not None:
            probs, routing_map = moe_utils.apply_router_token_dropping(
                probs,
                routing_map,
                router_topk=self.topk,
                capacity_factor=self.config.moe_expert_capacity_factor,
                drop_policy=self.config.moe_token_drop_policy,
                pad_to_capacity=self.config.moe_pad_expert_input_to_capacity,
            )
        if self.training and torch.is_grad_enabled() and self.is_aux_loss_enabled():
            sums, counts = self._sums(logits, ids if chose_plainly else None, is_padding, sequences)
            # Megatron adds up what it is given over the rows, so a sequence's sums can stand for all of them.
            # Told that there is padding, it takes the number of rows from the counts.
            probs = self._apply_aux_loss(
                probs, sums, counts, with_padding_mask=True, packed_seq_params=packed_seq_params
            )
            probs = self._apply_seq_aux_loss(
                probs, sums, counts, 1, len(sums), with_padding_mask=True, packed_seq_params=packed_seq_params
            )
            probs = self._apply_global_aux_loss(probs, sums, counts, with_padding_mask=True)
        self._apply_expert_bias(routing_map, padding_mask=is_padding)
        return probs, routing_map

    def _route(self, logits: Tensor) -> tuple[Tensor, Tensor, bool]:
        """The dense weights, the ids, and whether those are the best logits' with no bias or groups."""
        spec = {**self._spec, "logits_dtype": logits.dtype, "weights_dtype": logits.dtype, "ids_dtype": torch.int64}
        chosen = []

        def choose(*_: object, **__: object) -> tuple[Tensor, Tensor]:
            bias = self.expert_bias if spec.get("bias") == "score" else None
            chosen.append(_kernel(Router, **spec, dense_weights=True)(logits, bias=bias))
            return chosen[0].dense_weights, chosen[0].ids

        if self.router_replay is None:
            probs, ids = choose()
        else:
            probs, ids = self.router_replay.get_replay_topk(logits.detach(), self.topk, default_compute_topk=choose)
        if chosen:
            return probs, ids, spec.get("bias") != "score" and "groups" not in spec
        weights, _ = _kernel(Router, **spec, select="given")(logits, given_ids=ids.contiguous())
        return torch.zeros_like(logits).scatter(1, ids.long(), weights), ids.long(), False

    def _sums(
        self, logits: Tensor, ids: Tensor | None, is_padding: Tensor | None, sequences: int
    ) -> tuple[Tensor, Tensor]:
        """Megatron's losses count the best logits, whatever the router chose."""
        sizes = {"experts": self.num_experts, "top_k": self.topk, "logits_dtype": logits.dtype}
        if ids is None:
            ids = _kernel(Router, **sizes)(logits.detach()).ids
        balance = _kernel(
            Balance,
            **sizes,
            score=self.score_function,
            sequences=sequences if self.get_aux_loss_coeff("seq_aux_loss") else 1,
            interleaved=True,
            guard="none" if is_padding is None else "mask",
        )
        sums, counts = balance(logits, ids, is_padding=is_padding)
        return sums, counts
