"""The benchmarks' suites and their harness, on the CPU."""

import argparse
import functools
import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import bench_gpu
import pytest
import torch

import moegen
from bench import (
    activations,
    behind,
    chains,
    families,
    features,
    front,
    growth,
    layer,
    loads,
    moe,
    python_calls,
    report,
    routing,
    sort,
)
from bench.harness import command, inputs, ours, results, session, suite, timing
from bench.harness.checks import require_equal
from bench.harness.contender import Contender, by_name
from bench.harness.report import overviews
from bench.models import MODELS
from bench.peers import routers, sorts

ROOT = Path(__file__).parents[2]
DEEPSEEK, QWEN = MODELS["deepseek-v3"], MODELS["qwen3"]
SMALL_LAYERS = [
    moe.Layer(5, replace(DEEPSEEK, hidden=64), width=32, shared_width=32),
    moe.Layer(1, replace(QWEN, hidden=64), width=32),
]

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def fake_gpu(monkeypatch):
    with bench_gpu.installed(monkeypatch):
        yield


def run(one, folder, arguments=""):
    status = command.run(one, ["--output", str(folder), "--jobs", "0", *arguments.split()])
    (path,) = folder.glob("*.json")
    return status, results.load(path), path.with_suffix(".md").read_text()


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("module", "arguments", "timings", "line"),
    [
        (chains, "--rows 4", 3 * 11, "| route+sort | 4 |"),
        (front, "--rows 4", 3 * (6 + 6 * 3), "| folded norm+gate+route+sort | 4 |"),
        (sort, "--rows 4,16", 2 * 12, "| qwen3 | 1.00 | 1.00 |"),
        (families, "--rows 40", 9 * 3, "| switch_transformers | 40 | 1.00 | - | - | - |"),
        (activations, "--rows 8", 2 * 3, "| silu_and_mul, an eighth valid | 1.00 |"),
        (layer, "--rows 1", 4 * 3 + 6 * 2, "| qwen3, zeroed column-major scales | 1.00 |"),
        (features, "--rows 128 --only qwen3,deepseek-v3", 6, "| qwen3 | 128 | sampled from zipf:1 | 1.00 | 1.00 |"),
        (features, "--rows 1 --only loads", 4 * 6, "| qwen3, f32, gate and sort | 1 | 1.00 | +0.00 | +0.00 |"),
        (python_calls, "--rows 1", 3 * 5, "| afmoe | 1 | 1.00 | 1.00 | - | 5.00 | 5.00 | 5.00 | - | - |"),
    ],
)
def test_a_suite_checks_and_times_our_kernels(fake_gpu, tmp_path, module, arguments, timings, line):
    status, saved, markdown = run(module.SUITE, tmp_path, f"--ours-only {arguments}")
    assert [t.get("error") or t["median_us"] for cell in saved["cells"] for t in cell["timings"]] == [1.0] * timings
    assert (status, saved["finished"]) == (0, True)
    assert line in markdown
    (tmp_path / f"{module.SUITE.name}.md").unlink()
    report.main([str(tmp_path / f"{module.SUITE.name}.json")])
    assert (tmp_path / f"{module.SUITE.name}.md").read_text() == markdown


@pytest.mark.parametrize(
    ("tool", "line"),
    [
        ("""echo '{"results": [{"rows": 1, "floor_us": 0.25}]}'""", "| ours / floor | 4.00 |"),
        (
            "echo no driver >&2; exit 3",
            "floor left out 2 times, first at route, qwen3, f32, 1 row: status 3: no driver",
        ),
    ],
)
def test_routing_has_the_tools_floor_or_says_why_not(fake_gpu, tmp_path, tool, line):
    tool = script(tmp_path / "tool", tool)
    arguments = f"--ours-only --models e60-k4,qwen3 --dtypes f32 --rows 1 --tool {tool}"
    status, saved, markdown = run(routing.SUITE, tmp_path, arguments)
    assert status == 0
    assert [(cell["group"], len(cell["timings"])) for cell in saved["cells"]] == [
        (group, 4) for group in ("route", "awkward", "ties")
    ]
    assert line in markdown


@pytest.mark.parametrize(
    ("module", "headline"),
    [
        (routing, 126),
        (behind, 27),
        (chains, 18),
        (front, 33 + 8 + 27),
        (sort, 0),
        (activations, 0),
        (layer, 0),
        (moe, 0),
        (families, 0),
        (features, 0),
        (python_calls, 0),
    ],
)
def test_every_cell_has_its_own_place_and_can_be_sent_to_a_worker(module, headline):
    cells = module.SUITE.cells(
        argparse.Namespace(models=list(MODELS), families=list(families.CONFIGS), dtypes=routing.DTYPES, rows=None)
    )
    assert sum(cell.is_headline for cell in cells) == headline
    assert {cell.group for cell in cells} == set(module.SUITE.groups)
    assert len({(cell.group, cell.label, cell.rows) for cell in cells}) == len(cells)
    for cell in cells:
        contenders = cell.ours() + cell.peers()
        assert len({(one.name, one.variant) for one in contenders}) == len(contenders) > 0
        assert pickle.loads(pickle.dumps((cell, contenders)))[0] == cell


@contextmanager
def spoiling(bind, name, cell, given):
    with bind(cell, given) as launch:

        def spoiled(operand):
            outputs = by_name(launch(operand))
            output = outputs[name].view(-1)
            if output.dtype == torch.float8_e4m3fn:  # which has no addition
                output.view(torch.uint8)[0] ^= 0x20
            else:
                output[0] += 1
            return outputs

        yield spoiled


@pytest.mark.parametrize(
    "cell",
    [
        routing.Routing(5, DEEPSEEK, "bf16"),
        behind.Behind(2, QWEN),
        chains.Gate(2, QWEN),
        chains.Chain(2, QWEN, has_gate=True, layout="blocks"),
        chains.Chain(5, QWEN, layout="ragged"),
        front.Normed(2, QWEN),
        front.Normed(2, QWEN, folds=True),
        front.BehindPlainKernel(2, front.Gated(2, QWEN)),
        sort.Sort(5, QWEN),
        sort.Sort(5, QWEN, layout="ragged"),
        families.Family(3, "inkling_text"),
        families.Family(3, "nllb-moe"),
        features.Sampled(16, QWEN),
        features.Counted(16, DEEPSEEK),
        loads.Loaded(3, DEEPSEEK, work="dealing and recording"),
        *SMALL_LAYERS,
        layer.Combine(2, QWEN),
        layer.Combine(2, QWEN, with_norm=True),
        layer.Activation(2, QWEN),
        layer.Dispatch(2, QWEN, zeroes=True),
        *(activations.Activation(2, formula) for formula in activations.FORMULAS),
    ],
    ids=lambda cell: f"{cell.group} {cell.label}",
)
def test_one_wrong_value_in_any_output_is_not_timed(fake_gpu, cell):
    contender = cell.ours()[0]
    assert "median_us" in session.Session().measure(cell, contender)
    given = cell.seeded_inputs(0)
    with contender.bind(cell, given) as launch:
        names = list(launch(given.buffers[0]))
    for name in names:
        spoiled = replace(contender, bind=functools.partial(spoiling, contender.bind, name))
        assert session.Session().measure(cell, spoiled).get("error", name).startswith("WrongOutputError")


@pytest.mark.parametrize("cell", [activations.Copy(8), features.Sampled(16, QWEN), *SMALL_LAYERS])
def test_torchs_own_peers_pass_their_checks(fake_gpu, cell):
    assert {session.Session().measure(cell, peer).get("error") for peer in cell.peers()} == {None}


@pytest.mark.parametrize(
    ("cell", "count", "evicts"),
    [
        (routing.Routing(1024, QWEN), 1, False),
        (routing.Routing(4096, QWEN), 4, False),
        (sort.Sort(4096, QWEN), 50, False),
        (sort.Sort(4096, MODELS["mixtral"]), 100, True),
        (chains.Chain(1, QWEN, has_gate=True), 20, False),
        (activations.Activation(4096, valid_rows=512), 4, False),
    ],
)
def test_inputs_rotate_past_the_cache(fake_gpu, cell, count, evicts):
    given = cell.seeded_inputs(6 * 2**20)
    assert (len({buffer.data_ptr() for buffer in given.buffers}), given.needs_eviction) == (count, evicts)
    assert not any(torch.equal(buffer, given.buffers[-1]) for buffer in given.buffers[:-1])


def test_each_variant_is_prepared_with_its_own_switches(fake_gpu, monkeypatch):
    prepared = []

    def prepare(router):
        prepared.append((router.spec["constant_tables"], router.spec["pdl"], os.environ.get("MOEGEN_TUNING")))
        plans.add(router._entry.native)
        return router

    plans = set()
    monkeypatch.delenv("MOEGEN_TUNING", raising=False)
    monkeypatch.setattr(moegen.Router, "prepare", prepare)
    ours._prepare.cache_clear()
    cell = routing.Routing(1, DEEPSEEK)
    assert all("median_us" in session.Session().measure(cell, contender) for contender in cell.ours())
    assert prepared == [(True, True, None), (False, True, None), (True, False, None), (True, True, "off")]
    assert len(plans) == 4


@contextmanager
def adding_one(output, cost, cell, given):
    def launch(operand):
        if cost == "crash":
            os._exit(7)
        bench_gpu.CLOCK.us += cost
        return {output: operand + (1 if cost else 2)}

    yield launch


@dataclass(frozen=True)
class Count(suite.Cell):
    """A kind of kernel that the harness has never seen: each of its stages adds one."""

    stages: str = "ab"
    group = "count"
    label = property(lambda self: self.stages)

    def make_inputs(self, cold_bytes):
        return inputs.rotating_copies("x", torch.arange(self.rows), cold_bytes=0, fixed={})

    def reference(self, given):
        return lambda trial: require_equal("sum", trial.outputs[self.stages[-1]], given.buffers[-1] + len(self.stages))

    def ours(self):
        return []

    def peers(self):
        costs = {"a": (4, 3, 0, 2, 5), "b": ("crash", 10), "ab": ()}[self.stages]
        return [
            Contender(f"{self.stages}{cost}", "", functools.partial(adding_one, self.stages, cost)) for cost in costs
        ]

    def split(self):
        return (Count(self.rows, "a"), "a", Count(self.rows, "b")) if self.stages == "ab" else None


def test_the_fastest_right_peers_are_chained_and_a_crash_loses_only_its_own_time(fake_gpu, tmp_path):
    counting = suite.Suite("count", "Counting", ("count",), lambda _: [Count(rows) for rows in (1, 2, 3, 4)], overviews)
    status, saved, markdown = run(counting, tmp_path, "--jobs 2")
    assert status == 0
    for cell in saved["cells"]:
        assert {t["name"]: t["median_us"] for t in cell["timings"]} == {"a2 + b10": 13, "a3 + b10": 14, "a4 + b10": 15}
    assert "a0 left out 4 times, first at count, a, 1 row, : WrongOutputError: wrong sum" in markdown
    assert "bcrash left out 3 times, first at count, b, 1 row, : crashed: the process ended with status 7" in markdown
    assert "bcrash left out 1 time, first at count, b, 4 rows, : skipped after 3 crashes" in markdown


@dataclass(frozen=True)
class OnBaseline(Count):
    cost: int = 2

    def baseline(self):
        return Contender("base", "", functools.partial(adding_one, "a", self.cost))

    def peers(self):
        return [Contender("more", "", functools.partial(adding_one, "a", 5))]


def test_figures_are_what_is_added_to_a_baseline_and_there_are_none_without_it(fake_gpu, tmp_path):
    cells = [OnBaseline(1, "a"), OnBaseline(2, "a", cost=0)]
    _, _, markdown = run(suite.Suite("count", "Counting", ("count",), lambda _: cells, overviews), tmp_path)
    assert "| a | - / 3.00 | - |" in markdown
    assert "base left out 1 time, first at count, a, 2 rows, : WrongOutputError" in markdown


def test_rounded_logits_are_f32_with_the_values_of_bf16(fake_gpu):
    (plain,), (rounded,) = (
        routing.Routing(16, QWEN, "f32", kind).seeded_inputs(0).buffers for kind in ("normal", "rounded")
    )
    assert (rounded.dtype, torch.equal(rounded, plain)) == (torch.float32, False)
    assert torch.equal(rounded, plain.bfloat16().float())


def test_a_run_without_sglang_does_not_count(fake_gpu, tmp_path, monkeypatch):
    for peers in (routers, sorts):
        monkeypatch.setattr(peers, "import_module", mock.Mock(side_effect=ModuleNotFoundError))
    status, _, markdown = run(chains.SUITE, tmp_path, "--peers-only --only route+sort --rows 4")
    assert status == 1
    assert "THIS RUN DOES NOT COUNT: SGLang's router is missing from 3 cells" in markdown


def test_a_slow_eager_call_fails_the_command(fake_gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "HOST_CALLS", 1)
    status, _, markdown = run(python_calls.SUITE, tmp_path, "--ours-only --models mixtral --rows 1")
    assert status == 1
    assert "Missed: host time is under 8 µs (calls, mixtral, 1 row)" in markdown


def test_a_layer_that_is_no_faster_than_transformers_fails_the_command(fake_gpu, tmp_path):
    status, saved, markdown = run(replace(moe.SUITE, cells=lambda _: SMALL_LAYERS[1:]), tmp_path)
    assert [timing.get("error") or timing["median_us"] for timing in saved["cells"][0]["timings"]] == [1.0, 1.0]
    assert status == 1
    assert "Missed: MoE is faster than transformers (graph, qwen3, 1 row)" in markdown


def test_results_of_version_1_are_reported(tmp_path):
    def cell(rows, *times):
        names = [("moe-gen", "constant_tables"), ("moe-gen", "defaults"), ("sglang.moe_fused_gate", "PDL on")]
        timings = [{"name": n, "variant": v, "median_us": us} for (n, v), us in zip(names, times, strict=True)]
        shape = {"model": "qwen3", "experts": 128, "top_k": 8, "dtype": "f32", "logits": "normal"}
        return {**shape, "rows": rows, "headline": True, "timings": timings}

    run = {"version": 1, "date": "2026-01-02", "environment": {"device": "H200", "versions": {}}, "finished": True}
    (tmp_path / "results.json").write_text(json.dumps(run | {"cells": [cell(1, 2, 1, 4), cell(4096, 1, 2, 8)]}))
    report.main([str(tmp_path / "results.json")])
    markdown = (tmp_path / "results.md").read_text()
    assert "| **fastest peer / ours** | 2.00 | 8.00 |" in markdown
    assert "Fastest peer / ours: mean 4.00, worst 2.00 (route, qwen3, f32, 1 row)." in markdown


@pytest.mark.parametrize(
    ("arguments", "error"),
    [("--rows 4,5", "no cell has 5 rows"), ("--only gate", "'gate' is not one of sort, ragged")],
)
def test_options_that_name_no_cell_are_refused(tmp_path, capsys, arguments, error):
    with pytest.raises(SystemExit, match="2"):
        run(sort.SUITE, tmp_path, arguments)
    assert error in capsys.readouterr().err


def test_growth_shows_why_the_tool_failed(tmp_path):
    tool = script(tmp_path / "tool", "echo 'no compiler was found' >&2; exit 3")
    with pytest.raises(SystemExit, match="status 3:\nno compiler was found"):
        growth.cost([str(tool)], tmp_path)


@pytest.mark.gpu
def test_a_suite_runs_on_the_gpu(tmp_path):
    arguments = f"-m bench.front --ours-only --only gate+route+sort --rows 16 --jobs 0 --output {tmp_path}"
    subprocess.run([sys.executable, *arguments.split()], cwd=ROOT, check=True)
    cells = results.load(tmp_path / "front.json")["cells"]
    replays = [[len(each["replays_us"]) for each in cell["timings"]] for cell in cells]
    assert replays == [[timing.REPLAYS] * len(ours.WITH_TABLES)] * 3
