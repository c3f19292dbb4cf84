"""The subclass that vLLM builds in place of its gate."""

from typing import Any

import torch
from vllm import envs
from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear

import moegen
from moegen._engines.fallback import leave_to_engine
from moegen._engines.gate import ServedGate
from moegen._engines.hooks import failure_of


class MoegenGateLinear(GateLinear):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._moegen_obstacle = failure_of(self._moegen_check)
        self.moegen_part = ServedGate(self._moegen_obstacle)
        self.moegen_part.is_invariant = self._moegen_obstacle is None and self._moegen_is_invariant

    def _moegen_check(self) -> None:
        self._moegen_is_invariant = bool(envs.VLLM_BATCH_INVARIANT)
        if not self.is_unquantized or self.bias is not None:
            raise moegen.Error("it is quantised or has a bias")
        for name in ("weight", "out_dtype", "return_bias"):
            getattr(self, name)

    def _stock_logits(self, x: torch.Tensor) -> Any:
        output = super().forward(x)
        if not self.return_bias:
            return output
        logits, bias = output
        return logits if bias is None else output

    def forward(self, x: torch.Tensor) -> Any:
        if self._moegen_obstacle is not None:
            leave_to_engine("the gate", self._moegen_obstacle)
            return super().forward(x)
        logits = self.moegen_part.logits(x, self.weight, self.out_dtype or self.weight.dtype, self._stock_logits)
        if logits is None:
            return super().forward(x)
        return (logits, None) if self.return_bias else logits
