"""The router and the sort of gpt-oss, whose experts take triton_kernels' routing objects."""

from collections.abc import Callable
from typing import Any

import torch

import moegen
from moegen._engines import check, kernels, probe
from moegen._engines.check.routes import same_routes
from moegen._engines.check.tally import Verdict
from moegen._engines.hooks import failure_of, find, wrap
from moegen._engines.layer import ServedLayer, running
from moegen._engines.routing import Routing

_PARAMETERS = "logits, n_expts_act, sm_first=False, expt_indx=None, simulated_ep=1, n_rows=None"


def _make(experts: int, dtype: torch.dtype, top_k: int, renormalize: bool) -> moegen.Router:
    layout: dict[str, Any] = {"sort": "ragged", "sort_positions": True, "sort_block_tables": True}
    return moegen.Router(
        experts=experts, logits_dtype=dtype, weights_dtype=dtype, top_k=top_k, renormalize=renormalize, **layout
    )


def _weights_and_ids(objects: Any, top_k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """As the GEMMs will see them: by where each slot was placed."""
    data, gather, _ = objects
    places = gather.dst_indx.long()
    ids = torch.searchsorted(data.expt_data.token_offs_raw.long(), places, right=True) - 1
    return data.gate_scal[places].float().view(-1, top_k), ids.view(-1, top_k)


def _judge(ours: Any, logits: torch.Tensor, top_k: int, renormalize: bool, engine: Callable[..., Any]) -> Verdict:
    theirs = engine(logits, top_k, not renormalize)
    routing = Routing(logits, top_k, "softmax", renormalize)
    return same_routes(routing, _weights_and_ids(ours, top_k), _weights_and_ids(theirs, top_k))


def _tables(objects: Any) -> list[torch.Tensor]:
    data = objects[0].expt_data
    return [data.hist, data.token_offs_raw, *data.token_offs_pad.values(), *data.block_pid_map.values()]


def _compare(router: moegen.Router, like: torch.Tensor, top_k: int, renormalize: bool, engine: Any) -> None:
    spec = Routing(like, top_k, "softmax", renormalize).spec
    logits = probe.batch(spec)[0].to(like.device, copy=True)
    ours, theirs = moegen.triton_kernels_routing(router(logits)), engine(logits, top_k, not renormalize)
    probe.check_routed(spec, _weights_and_ids(ours, top_k), _weights_and_ids(theirs, top_k))
    if not all(torch.equal(*pair) for pair in zip(_tables(ours), _tables(theirs), strict=True)):
        raise moegen.Error("the engine gives other blocks on a probe batch")


def _route(engine: Callable[..., Any]) -> Callable[..., Any]:
    def route(logits: torch.Tensor, top_k: int, sm_first: bool = False, *args: Any, **kwargs: Any) -> Any:
        layer = running.layer
        if layer is not None and isinstance(logits, torch.Tensor) and len(logits) and not args and not kwargs:
            part, case = layer.router, (top_k, not sm_first)
            router = part.admit(
                logits.device, _make, (logits.shape[1], logits.dtype, *case), _compare, logits, *case, engine
            )
            if router is not None and (
                routes := part.launch(router, logits, workspace=kernels.workspace(router, logits))
            ):
                layer.sort.is_ours = True
                ours = moegen.triton_kernels_routing(routes)
                if check.is_on:
                    check.compare("router", logits, _judge, ours, logits, *case, engine)
                return ours
        return engine(logits, top_k, sm_first, *args, **kwargs)

    return route


def _install() -> None:
    if (version := find("vllm.utils.import_utils:get_triton_kernels_version")()) != "3.5.1":
        raise moegen.Error(f"triton_kernels is {version}, and moe-gen writes the objects of 3.5.1")
    wrap("triton_kernels.routing:routing", _PARAMETERS, _route)()


def adopt(runner: Any, layer: ServedLayer) -> bool:
    """Whether the runner's expert kernel, which takes logits, is the one that routes with triton_kernels."""
    experts = getattr(getattr(runner._quant_method, "moe_kernel", None), "fused_experts", None)
    if type(experts).__name__ != "OAITritonMxfp4ExpertsMonolithic":
        return False
    reason = failure_of(_install)
    layer.router.idle = layer.sort.idle = reason or "vLLM routes by another way for an expert map, or to return routes"
    return reason is None
