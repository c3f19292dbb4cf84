"""The layer suite: the dispatch, the activation and the combine, with bf16 states and fp8 experts."""

import argparse
from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import torch

import moegen
from bench import activations
from bench.harness import figures
from bench.harness.checks import Check, Trial, require_close
from bench.harness.command import run
from bench.harness.contender import Contender
from bench.harness.inputs import PREFILL_ROWS, Inputs, cold_in_prefill, normal, rotating_copies
from bench.harness.ours import WITHOUT_TABLES, variants_of
from bench.harness.report import mean_and_worst, overviews, place
from bench.harness.results import CONSTANT_TABLES, DEFAULTS, PDL_OFF, Results
from bench.harness.suite import Cell, Suite
from bench.models import MODELS, ModelCell
from bench.peers.layer import ALIGNMENT, NORM_EPSILON, activation_peers, combine_peers, dispatch_peers
from bench.references import layer as reference
from bench.references.activations import FORMULAS
from bench.references.layer import BF16_ROUNDING, SCALE_GROUP, checked_rows, require_quantized

# By model: the width of an expert's activation.
WIDTHS = {"deepseek-v3": 2048, "qwen3": 768}
ROW_COUNTS = (1, 4, 16, 64, 128, 8192)
GROUPS = ("dispatch", "activation", "combine", "combine+norm", activations.COPY)
BF16 = torch.bfloat16
BF16_BYTES = 2
# Of a column in fp8, with its share of a scale.
FP8_BYTES = 1 + 4 / SCALE_GROUP


@dataclass(frozen=True)
class Step(ModelCell):
    @property
    def slots(self) -> int:
        return self.rows * self.model.top_k

    @property
    @abstractmethod
    def bytes_moved(self) -> float: ...

    def details(self) -> dict[str, object]:
        return super().details() | {"bytes": self.bytes_moved}

    def compiles_as(self) -> Hashable:
        return self.group, self.label

    def draw_layout(self, alignment: int) -> tuple[torch.Tensor, torch.Tensor]:
        return reference.aligned_layout(
            self.draw_logits().topk(self.model.top_k).indices, self.model.experts, alignment
        )


@dataclass(frozen=True)
class Dispatch(Step):
    """Into DeepGEMM's contiguous layout. With `zeroes` it also does what the peers leave to two more kernels."""

    zeroes: bool = False

    @property
    def group(self) -> str:
        return "dispatch"

    @property
    def label(self) -> str:
        return self.model.name + (", zeroed column-major scales" if self.zeroes else "")

    @property
    def bytes_moved(self) -> float:
        return self.model.hidden * (self.rows * BF16_BYTES + self.slots * FP8_BYTES)

    def make_inputs(self, cold_bytes: int) -> Inputs:
        positions, m_indices = self.draw_layout(ALIGNMENT)
        hidden = normal((self.rows, self.model.hidden), BF16, 1.0)
        fixed = {"positions": positions, "m_indices": m_indices}
        return rotating_copies("hidden", hidden, cold_in_prefill(self.rows, cold_bytes), fixed)

    def reference(self, inputs: Inputs) -> Check:
        rows = checked_rows(self.rows)
        expected = inputs.buffers[-1][rows].double().repeat_interleave(self.model.top_k, 0)

        def check(trial: Trial) -> None:
            positions = (inputs.fixed | trial.outputs)["positions"][rows].flatten()
            scales = trial.outputs["scales"].T if self.zeroes else trial.outputs["scales"]
            dispatched = trial.outputs["dispatched"]
            require_quantized(
                dispatched.view(torch.uint8)[positions].view(dispatched.dtype), scales[positions], expected
            )

        return check

    def spec(self) -> dict[str, object]:
        return {
            "hidden_size": self.model.hidden,
            "top_k": self.model.top_k,
            "padding": "indexed",
            "zero_padding": "scales" if self.zeroes else "none",
            "quantize": "group",
            "quantize_like": "sglang",
            "column_major_scales": self.zeroes,
        }

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Dispatch, self.spec(), WITHOUT_TABLES)

    def peers(self) -> list[Contender]:
        return [] if self.zeroes else dispatch_peers()


@dataclass(frozen=True)
class Activation(Step):
    """SiLU and quantising, of a row for each slot."""

    @property
    def group(self) -> str:
        return "activation"

    @property
    def bytes_moved(self) -> float:
        return self.slots * WIDTHS[self.model.name] * (2 * BF16_BYTES + FP8_BYTES)

    def make_inputs(self, cold_bytes: int) -> Inputs:
        operand = normal((self.slots, 2 * WIDTHS[self.model.name]), BF16, activations.DEVIATION)
        return rotating_copies("input", operand, cold_in_prefill(self.rows, cold_bytes), {})

    def reference(self, inputs: Inputs) -> Check:
        rows = checked_rows(self.slots)
        expected = FORMULAS[activations.SILU](inputs.buffers[-1][rows].double())
        return lambda trial: require_quantized(trial.outputs["output"][rows], trial.outputs["scales"][rows], expected)

    def spec(self) -> dict[str, object]:
        return {"width": WIDTHS[self.model.name], "round_factors": True, "quantize": "group", "quantize_like": "sglang"}

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Activation, self.spec(), WITHOUT_TABLES)

    def peers(self) -> list[Contender]:
        return activation_peers(self.slots)


@dataclass(frozen=True)
class Combine(Step):
    """With a shared expert, and perhaps the residual and the next norm."""

    with_norm: bool = False

    @property
    def group(self) -> str:
        return "combine+norm" if self.with_norm else "combine"

    @property
    def bytes_moved(self) -> float:
        return (self.slots + self.rows * (4 if self.with_norm else 2)) * self.model.hidden * BF16_BYTES

    def make_inputs(self, cold_bytes: int) -> Inputs:
        shape = (self.rows, self.model.hidden)
        fixed = {
            "positions": self.draw_layout(alignment=1)[0],
            "weights": normal((self.rows, self.model.top_k), torch.float32, 1.0).softmax(-1),
            "shared_output": normal(shape, BF16, 1.0),
        }
        if self.with_norm:
            fixed |= {"residual": normal(shape, BF16, 1.0), "norm_weights": 1 + normal(shape[1:], BF16, 0.1)}
        rows = normal((self.slots, self.model.hidden), BF16, 1.0)
        return rotating_copies("expert_outputs", rows, cold_in_prefill(self.rows, cold_bytes), fixed)

    def reference(self, inputs: Inputs) -> Check:
        rows, fixed = checked_rows(self.rows), inputs.fixed
        total = reference.combine(
            inputs.buffers[-1], *(fixed[name][rows] for name in ("positions", "weights", "shared_output"))
        )
        expected = {"combined": total}
        if self.with_norm:
            total = total + fixed["residual"][rows]
            expected = {"new_residual": total, "normed": reference.rms_norm(total, fixed["norm_weights"], NORM_EPSILON)}

        def check(trial: Trial) -> None:
            if self.with_norm and not trial.is_ours:
                trial.outputs["new_residual"].copy_(fixed["residual"])
                trial.launch()
            for name, values in expected.items():
                # Terms of up to about 4 are rounded before they cancel.
                require_close(name, trial.outputs[name][rows], values, 4 * BF16_ROUNDING, 8 * BF16_ROUNDING)

        return check

    def spec(self) -> dict[str, object]:
        ending = {"add_residual": True, "norm": "sglang"} if self.with_norm else {}
        return {"hidden_size": self.model.hidden, "top_k": self.model.top_k, "add_shared": True, **ending}

    def ours(self) -> list[Contender]:
        # SGLang's combine also reads its routes before the wait.
        early = variants_of(moegen.Combine, self.spec() | {"early_routes": True}, (CONSTANT_TABLES, PDL_OFF))
        return early + variants_of(moegen.Combine, self.spec(), (DEFAULTS,))

    def peers(self) -> list[Contender]:
        return combine_peers(with_norm=self.with_norm)


@dataclass(frozen=True)
class Copy(activations.Copy):
    @property
    def group(self) -> str:
        return activations.COPY

    def details(self) -> dict[str, object]:
        return {"bytes": 3 * self.rows * activations.WIDTH * BF16_BYTES}


def _cells(_options: argparse.Namespace) -> list[Cell]:
    models = [MODELS[name] for name in WIDTHS]
    return [
        Copy(activations.ROW_COUNTS[-1]),
        *(Combine(rows, model, with_norm=norm) for norm in (True, False) for model in models for rows in ROW_COUNTS),
        *(Activation(rows, model) for model in models for rows in ROW_COUNTS),
        *(Dispatch(rows, model, zeroes=zeroes) for zeroes in (False, True) for model in models for rows in ROW_COUNTS),
    ]


def _summarise(results: Results) -> list[str]:
    groups = figures.by_group(results["cells"])
    copy_rates = [cell["details"]["bytes"] / us for us, cell in figures.ranked(figures.peer, groups.pop("copy", []))]
    lines = [
        mean_and_worst(f"{group}, peer / ours", figures.speedup, [c for c in cells if c["rows"] < PREFILL_ROWS])
        for group, cells in groups.items()
    ]
    lines += [
        f"- {place(cell)}: {cell['details']['bytes'] / us / max(copy_rates):.0%} of the copy rate."
        for cells in groups.values()
        for us, cell in figures.ranked(figures.ours, cells)
        if copy_rates and cell["rows"] >= PREFILL_ROWS
    ]
    rate = f"The copy rate, of torch's fastest way, is {max(copy_rates) / 1e6:.2f} TB/s." if copy_rates else ""
    return [
        *overviews(results),
        f"Means are over fewer than {PREFILL_ROWS} rows. {rate}",
        "\n".join(filter(None, lines)),
    ]


SUITE = Suite("layer", "The steps around the GEMMs", GROUPS, _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
