"""Torch code for the engines' CUDA and Triton kernels around the experts, and a log of what is launched."""

import pytest
import torch
from engine_checks import normal

from moegen import _kernel
from moegen._engines import hooks

SIZE, WIDTH, GROUP = 256, 128, 128
FP8 = torch.float8_e4m3fn


class Launches(list):
    """The names of the kernels that have run. moe-gen's go by their class, with the parts that they hold."""

    def of(self, name, function):
        def logged(*args, **kwargs):
            self.append(name)
            return function(*args, **kwargs)

        return logged

    def during(self, call, *args):
        self.clear()
        call(*args)
        return " ".join(self)


_PARTS = {"hidden": "gate", "block_size": "sort", "shared_output": "shared", "norm_weights": "norm"}


@pytest.fixture
def launches(monkeypatch):
    """It also fills every new tensor with NaN, so that reading what was never written shows."""
    log, run = Launches(), _kernel.Kernel._run

    def logged(kernel, named, *args):
        kind = type(kernel).__name__
        parts = [part for name, part in _PARTS.items() if named.get(name) is not None and kind in ("Router", "Combine")]
        log.append("+".join([kind, *parts, *["fp8"] * ("scales" in kernel.outputs)]))
        return run(kernel, named, *args)

    monkeypatch.setattr(_kernel.Kernel, "_run", logged)
    torch.use_deterministic_algorithms(True)
    yield log
    torch.use_deterministic_algorithms(False)


def undo_hooks_later(patch):
    patch.setattr(hooks, "setattr", patch.setattr, raising=False)


def quantize(rows, power_of_two=False):
    groups = rows.float().unflatten(1, (-1, GROUP))
    scales = groups.abs().amax(2).clamp(min=1e-10) / 448
    scales = scales.log2().ceil().exp2() if power_of_two else scales
    return (groups / scales[:, :, None]).clamp(-448, 448).flatten(1).to(FP8), scales


def silu_and_mul(operand):
    gate, up = operand.float().chunk(2, 1)
    return (torch.nn.functional.silu(gate) * up).to(operand.dtype)


def add_and_norm(rows, residual, weights, epsilon):
    total = rows.float() + (0 if residual is None else residual.float())
    normed = torch.nn.functional.rms_norm(total, total.shape[1:], weights.float(), epsilon)
    return normed.to(rows.dtype), total.to(rows.dtype)


def align_in_python(
    topk_ids,
    num_experts,
    block_size,
    sorted_token_ids,
    experts_ids,
    num_tokens_post_pad,
    expert_map=None,
    scatter_idx=None,
):
    owners = (topk_ids if expert_map is None else expert_map[topk_ids.long()]).flatten()
    sorted_token_ids.fill_(len(owners))
    experts_ids.fill_(-1)
    blocks = [(e, slots) for e in range(num_experts) for slots in (owners == e).nonzero().flip(0).split(block_size)]
    blocks = [(expert, slots) for expert, slots in blocks if len(slots)]
    for index, (expert, slots) in enumerate(blocks):
        experts_ids[index] = expert
        sorted_token_ids[index * block_size :][: len(slots)] = slots[:, 0]
    num_tokens_post_pad.fill_(len(blocks) * block_size)


def blocked_gemm(rows, scales, experts, out, weights, blocks, top_k, block_size, *, in_sorted=False, out_sorted=False):
    """As the engines' Triton kernel: only the slots in `blocks` are written, and those of no expert get zeros."""
    slots, owners, total = blocks
    rows = rows.float() if scales is None else rows.float() * scales.repeat_interleave(GROUP, 1)
    out, count = out.view(-1, out.shape[-1]), weights.numel()
    for block in range(int(total) // block_size):
        places = torch.arange(block * block_size, (block + 1) * block_size)
        held = torch.tensor([block] + [count] * (block_size - 1)) if slots is None else slots[places].long()
        places, held = places[held < count], held[held < count]
        if (owner := int(owners[block])) < 0:
            result = 0
        else:
            result = rows[places if in_sorted else held // top_k] @ experts[owner].float().T
            result = (result * weights.view(-1, 1)[held]).to(out.dtype)
        out[places if out_sorted else held] = result


@torch.no_grad()
def randomize(model):
    for seed, (name, tensor) in enumerate(sorted(model.named_parameters(), key=lambda pair: pair[0])):
        values = normal(*tensor.shape, seed=seed)
        if "scale" in name:
            tensor.fill_(1)
        elif tensor.dim() == 1:
            tensor.copy_(0.1 * values + ("bias" not in name))
        else:
            tensor.copy_(values / tensor.shape[-1] ** 0.5)
    return model


def assert_same_rows(got, want, share=0.03, tipped=0):
    """Of each row's largest value. A row with one wrong expert is off by several times that.

    In a second layer, the first one's rounding may tip a near tie, in up to `tipped` rows.
    """
    assert got.shape == want.shape
    errors = (got.float() - want.float()).abs().amax(1) / want.float().abs().amax(1)
    assert errors.isfinite().all()
    assert (errors > share).sum() <= tipped, errors
