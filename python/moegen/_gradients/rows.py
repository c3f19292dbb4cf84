"""The gradients of the dispatch and the combine."""

from collections.abc import Collection

import torch
from torch import Tensor

from moegen._combine import Combine
from moegen._gradients.rule import Gradients, Named, Rule, Spec, quantizing


class DispatchRule(Rule):
    kept = frozenset({"positions"})
    differentiable = frozenset({"dispatched"})
    objection = staticmethod(quantizing)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        rows = {name: spec[name] for name in ("hidden_size", "hidden_dtype", "top_k")}
        self._sum = Combine(**rows, weighted=False, pdl=False)

    def gradients(self, named: Named, given: Gradients, _: Collection[str], /) -> Gradients:
        return {"hidden": self._sum(given["dispatched"].contiguous(), named["positions"]).combined}


class CombineRule(Rule):
    """It takes a column of slots at a time, so that nothing in f32 is larger than the result."""

    kept = frozenset({"expert_outputs", "positions", "weights", "shared_output", "shared_gate"})
    differentiable = frozenset({"combined"})

    @staticmethod
    def objection(spec: Spec, /) -> str | None:
        return None if spec["norm"] == "none" else "a combine with a norm"

    def gradients(self, named: Named, given: Gradients, wanted: Collection[str], /) -> Gradients:
        of_sum = given["combined"]
        gradients = {"residual": of_sum, **self._of_shared(named, of_sum)}
        outputs, weights = named["expert_outputs"].flatten(0, -2), named.get("weights")
        scaled = of_sum.float() * named.get("scale", self.spec["scale"])
        sources, is_used = self._sources(named, of_sum.shape[0], outputs.shape[0])
        if "expert_outputs" in wanted:
            of_outputs = outputs.new_zeros(outputs.shape[0] + 1, outputs.shape[1])  # skipped slots go to the last
            for column, target in enumerate(sources.where(is_used, outputs.shape[0]).unbind(1)):
                term = scaled if weights is None else scaled * weights[:, column, None]
                of_outputs.index_add_(0, target, term.to(outputs.dtype))
            gradients["expert_outputs"] = of_outputs[:-1].view(named["expert_outputs"].shape)
        if weights is not None and "weights" in wanted:
            dots = [(scaled * outputs[source]).sum(1) for source in sources.where(is_used, 0).unbind(1)]
            gradients["weights"] = torch.stack(dots, 1).where(is_used, 0).to(weights.dtype)
        return gradients

    def _sources(self, named: Named, rows: int, sorted_rows: int) -> tuple[Tensor, Tensor]:
        """Each slot's row of the experts' outputs, and whether it has one."""
        if not self.spec["by_slot"]:
            positions = named["positions"].long()
            return positions, (positions >= 0) & (positions < sorted_rows)
        slots = torch.arange(sorted_rows, device=named["expert_outputs"].device).view(rows, self.spec["top_k"])
        return slots, named.get("positions", slots) >= 0

    def _of_shared(self, named: Named, of_sum: Tensor) -> Gradients:
        if not self.spec["gate_shared"]:
            return {"shared_output": of_sum}
        logit = named["shared_gate"].float()
        gated = of_sum * logit.sigmoid()
        of_gate = (gated * named["shared_output"]).sum(1, keepdim=True) * (-logit).sigmoid()
        return {"shared_output": gated.to(of_sum.dtype), "shared_gate": of_gate.to(of_sum.dtype)}
