"""The activations suite, in bf16."""

import argparse
from dataclasses import dataclass

import torch

import moegen
from bench.harness.checks import Check, Trial, require, require_close
from bench.harness.command import run
from bench.harness.contender import Contender
from bench.harness.inputs import Inputs, cold_in_prefill, normal, on_device, rotating_copies
from bench.harness.ours import WITHOUT_TABLES, variants_of
from bench.harness.report import overviews
from bench.harness.results import Results
from bench.harness.suite import Cell, Suite
from bench.peers.activations import copy_peers, silu_peers
from bench.references.activations import FORMULAS

GROUP = "activation"
WIDTH = 768
ROW_COUNTS = (8, 1024, 65536)
SILU = "silu_and_mul"
COPY = "copy"
# Wide enough that some values pass the activations' clamps.
DEVIATION = 3.0
BF16_ROUNDING = 2**-8


@dataclass(frozen=True)
class Activation(Cell):
    formula: str = SILU
    valid_rows: int | None = None

    @property
    def group(self) -> str:
        return GROUP

    @property
    def label(self) -> str:
        if self.valid_rows is None:
            return self.formula
        return f"{self.formula}, {'all' if self.valid_rows == self.rows else 'an eighth'} valid"

    def make_inputs(self, cold_bytes: int) -> Inputs:
        operand = normal((self.rows, WIDTH if self.formula == "relu2" else 2 * WIDTH), torch.bfloat16, DEVIATION)
        fixed = {} if self.valid_rows is None else {"valid_rows": on_device([self.valid_rows], torch.int32)}
        return rotating_copies("input", operand, cold_in_prefill(self.rows, cold_bytes), fixed, self.valid_rows)

    def reference(self, inputs: Inputs) -> Check:
        expected = FORMULAS[self.formula](inputs.buffers[-1][: self.valid_rows].double())

        def check(trial: Trial) -> None:
            # vLLM rounds the gate's half before it multiplies.
            roundings = 1 if trial.is_ours else 2
            computed, skipped = trial.outputs["output"].tensor_split([len(expected)])
            require_close("output", computed, expected, relative=1.05 * roundings * BF16_ROUNDING, absolute=1e-4)
            require(skipped.isnan().all(), "rows past valid_rows were written")

        return check

    def ours(self) -> list[Contender]:
        return variants_of(moegen.Activation, {"formula": self.formula, "width": WIDTH}, WITHOUT_TABLES)

    def peers(self) -> list[Contender]:
        return silu_peers() if self.formula == SILU and self.valid_rows is None else []


@dataclass(frozen=True)
class Copy(Activation):
    """Moves as many bytes as a gated activation, and computes nothing."""

    formula: str = COPY

    def reference(self, inputs: Inputs) -> Check:
        return lambda trial: require(not trial.outputs["output"].isnan().any(), "some bytes were not moved")

    def ours(self) -> list[Contender]:
        return []

    def peers(self) -> list[Contender]:
        return copy_peers()


def _cells(_options: argparse.Namespace) -> list[Cell]:
    most = ROW_COUNTS[-1]
    return [
        *(Activation(rows) for rows in ROW_COUNTS),
        *(Activation(rows, valid_rows=rows // share) for share in (1, 8) for rows in ROW_COUNTS),
        Copy(most),
        *(Activation(most, formula) for formula in FORMULAS if formula != SILU),
    ]


def _summarise(results: Results) -> list[str]:
    rates = [
        f"{timing['name']} {3 * cell['rows'] * WIDTH * torch.bfloat16.itemsize / timing['median_us'] / 1e6:.2f}"
        for cell in results["cells"]
        for timing in cell["timings"]
        if cell["label"] == COPY and "median_us" in timing
    ]
    return [*overviews(results), f"Copy rates in TB/s: {', '.join(rates)}." if rates else ""]


SUITE = Suite("activations", "Activations", (GROUP,), _cells, _summarise)

if __name__ == "__main__":
    raise SystemExit(run(SUITE))
