"""Puts our sort, dispatch, activation and combine in place of the experts' forward pass."""

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from moegen._activation import Activation
from moegen._errors import InputError
from moegen._experts import BLOCK_SIZE, SORT, ExpertKernels, ExpertWeights, check_count, check_width, without_rows
from moegen._patch.adapters import Module
from moegen._patch.probe import MismatchError, isolated
from moegen._patch.routes import FLOATS
from moegen._patch.sites import Site
from moegen._patch.swap import check_swappable
from moegen._patch.twin import Filling, twin_of
from moegen._sorter import Sorter

# What transformers notes on a class of experts that any of its implementations may run.
_FLAGS = ("has_gate", "has_bias", "is_transposed")
# The activation's promise in f32, and what torch's own loses where a GELU cancels.
_TOLERANCE = {"rtol": 2e-5, "atol": 1e-4}
_PROBE_WIDTH = 64

Fields = tuple[tuple[str, Any], ...]


class Experts:
    """For one shape, in each dtype that a later `model.to` can give it. Only what is called gets compiled."""

    def __init__(self, experts: int, top_k: int, hidden_size: int, width: int, activation: Fields) -> None:
        self._sorter = Sorter(experts=experts, top_k=top_k, sort=SORT, ids_dtype=torch.int64)
        self._kernels = {
            (dtype, weights): ExpertKernels(hidden_size, width, top_k, dtype, dict(activation), weights_dtype=weights)
            for dtype, weights in itertools.product(FLOATS, repeat=2)
        }

    def __call__(self, hidden: Tensor, ids: Tensor, weights: Tensor, matrices: ExpertWeights) -> Tensor:
        dtype = matrices.up.dtype
        if (dtype, weights.dtype) not in self._kernels:
            raise InputError(f"patched experts must run in float32, bfloat16 or float16, not {dtype}")
        if hidden.shape[0] == 0:
            return without_rows(hidden, (weights, *matrices))
        # Autocast can leave the rows wider than the matrices. Each copy must outlive the kernels' launches.
        rows, ids, weights = hidden.to(dtype).contiguous(), ids.long().contiguous(), weights.contiguous()
        order = self._sorter(ids, block_size=BLOCK_SIZE)
        return self._kernels[dtype, weights.dtype](rows, weights, order, matrices).to(hidden.dtype)


class ExpertSite(NamedTuple):
    name: str
    module: Module
    experts: Experts


def _tensor_names(module: Module) -> list[str]:
    """In the order of ExpertWeights."""
    names = ["gate_up_proj" if module.has_gate else "up_proj", "down_proj"]
    return [*names, *(f"{name}_bias" for name in names if module.has_bias)]


def _weights_of(module: Module) -> ExpertWeights:
    up, down, *biases = [getattr(module, name) for name in _tensor_names(module)]
    return ExpertWeights(up, down, *biases) if module.is_transposed else ExpertWeights(up.mT, down.mT, *biases)


def experts_forward(
    module: Module, experts: Experts, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    return experts(hidden_states, top_k_index, top_k_weights, _weights_of(module))


def _candidates(module: Module) -> Iterator[dict[str, Any]]:
    if not module.has_gate:
        yield {"formula": "relu2"}
        return
    yield from ({"formula": formula} for formula in ("silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul"))
    own = {
        name.removeprefix("swiglu_"): value for name, value in vars(module).items() if isinstance(value, int | float)
    }
    if 0 < own.get("limit", 0) < torch.inf:
        yield from ({"formula": formula, "limit": own["limit"]} for formula in ("clamped_silu", "swiglustep"))
        for formula in ("swigluoai", "swigluoai_uninterleave"):
            yield {"formula": formula, "limit": own["limit"], "alpha": own.get("alpha")}
    gate_cap, up_cap = (getattr(module.config, f"mlp_{half}_softcap", None) for half in ("gate", "up"))
    if gate_cap and up_cap:
        yield {"formula": "situ", "gate_cap": gate_cap, "up_cap": up_cap}


def _activation_of(name: str, module: Module) -> Fields:
    """The first that agrees with the module's own, on the CPU, for values from near 0 to far past any limit."""
    shell = copy.copy(module)
    shell._parameters = {}  # The twin needs none of the matrices.
    try:
        with isolated():
            twin = twin_of(shell, Filling(0, torch.float32, 0, 1))
            shape = (64, (2 if module.has_gate else 1) * _PROBE_WIDTH)
            values = torch.randn(shape, dtype=torch.float32) * torch.logspace(-1, 4, shape[0])[:, None]
            theirs = (twin._apply_gate if module.has_gate else twin.act_fn)(values.clone())
            for fields in _candidates(module):
                activation = Activation(**fields, width=_PROBE_WIDTH, dtype=torch.float32)
                (ours,) = activation._entry.native.reference({"input": values})
                if torch.allclose(ours, theirs, **_TOLERANCE):
                    return tuple(fields.items())
    except MismatchError as error:
        raise InputError(f"the activation of {name} cannot be probed: {error}") from error
    raise InputError(f"the activation of {name} is none of moe-gen's formulas. Patch without experts=True")


def _check_plain(name: str, module: Module) -> None:
    if getattr(module, "has_post_expert_norm", False):
        raise InputError(f"{name} normalises each expert's output, which moe-gen does not. Patch without experts=True")
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    is_plain = all(type(one) is torch.nn.Parameter and one.dtype in FLOATS for one in tensors.values())
    if not is_plain or tensors.keys() != set(_tensor_names(module)):
        raise InputError(
            f"{name} has other tensors than plain matrices and biases in float32, bfloat16 or float16, "
            "as quantised and sharded experts do. Patch without experts=True"
        )


def expert_sites(sites: Sequence[Site]) -> list[ExpertSite]:
    """The experts that each router serves."""
    experts_for = functools.cache(Experts)
    found: dict[str, ExpertSite] = {}
    for site in sites:
        is_block = site.method != "forward"
        block, prefix = (site.module, site.name) if is_block else (site.block, site.name.rpartition(".")[0])
        members = [(name, one) for name, one in block.named_modules(prefix=prefix) if set(_FLAGS) <= vars(one).keys()]
        if len(members) != 1:
            raise InputError(
                f"the experts of {prefix} are not one module that transformers' grouped_mm can run. "
                "Patch without experts=True"
            )
        ((name, module),) = members
        check_swappable(name, module, "forward", block)
        _check_plain(name, module)
        count, width, hidden_size = _weights_of(module).down.shape
        check_count(count)
        check_width(f"the hidden size of {name}", hidden_size)
        check_width(f"the width of {name}", width)
        experts = experts_for(count, site.spec["top_k"], hidden_size, width, _activation_of(name, module))
        found[name] = ExpertSite(name, module, experts)
    return list(found.values())
