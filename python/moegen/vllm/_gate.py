"""The subclass that vLLM builds in place of its gate."""

from typing import Any

import torch
from vllm import envs
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
from vllm.utils import torch_utils

import moegen
from moegen._engines.fallback import leave_to_engine
from moegen._engines.gate import ServedGate
from moegen._engines.hooks import failure_of


class MoegenGateLinear(GateLinear):  # type: ignore[misc]
    # The name of its layer, if a compiled graph is to call it through an op.
    moegen_layer_name: str | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.moegen_part = ServedGate()
        self.moegen_obstacle = self.moegen_part.reason = failure_of(self._moegen_check)

    def _moegen_check(self) -> None:
        if not self.is_unquantized or self.bias is not None:
            raise moegen.Error("it is quantised or has a bias")
        for name in ("weight", "out_dtype", "return_bias"):
            getattr(self, name)
        self.moegen_part.is_invariant = bool(envs.VLLM_BATCH_INVARIANT)

    def moegen_adopt(self) -> None:
        """Once the model has settled which kernels its gate may use."""
        self.moegen_part.feeds_router = True
        if any(getattr(self, f"allow_{name}_gemm", False) for name in ("ll_bf16", "ll_fp32w", "fp32_router")):
            self.moegen_part.engine_rows = getattr(self, "LL_BF16_MAX_TOKENS", 0)

    def _stock_logits(self, x: torch.Tensor) -> Any:
        output = super().forward(x)
        if not self.return_bias:
            return output
        logits, bias = output
        return logits if bias is None else output

    def forward(self, x: torch.Tensor) -> Any:
        if self.moegen_obstacle is not None:
            leave_to_engine("the gate", self.moegen_obstacle)
            return super().forward(x)
        dtype = self.out_dtype or self.weight.dtype
        if torch.compiler.is_compiling() and self.moegen_layer_name is not None and x.dim() == 2:
            name = torch_utils.LayerName(self.moegen_layer_name)
            logits = torch.ops.moegen.vllm_gate(x, name, self.weight.shape[0], dtype)
        else:
            logits = self.moegen_part.logits(x, self.weight, dtype, self._stock_logits)
        return (logits, None) if self.return_bias and isinstance(logits, torch.Tensor) else logits
