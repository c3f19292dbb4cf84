"""bench.live, with no GPU and no engine. Run as a program, this file is a server that stands in for an engine's."""

import json
import os
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from bench.live import inside  # noqa: E402

DENSE, EXPERTS = "nvjet_sm90_tst_64x8_64x16_4x1_v_bz_TNT", "fused_moe_kernel"
NORM = "triton_red_fused_fused_add_rms_norm_moe_forward_route_2"
QUANTISE = "void per_token_group_quant_8bit_kernel<c10::BFloat16, c10::Float8_e4m3fn>(c10::BFloat16 const*)"
SILU = "void vllm::act_and_mul_kernel<c10::BFloat16, true>(c10::BFloat16*)"
CUTLASS = "void cutlass::device_kernel<vllm::cutlass_3x_gemm_fp8_blockwise<cutlass::bfloat16_t> >(Params)"
ATTENTION = [(DENSE, 9), ("void cutlass::device_kernel<flash::FlashAttnFwdSm90<int> >(Params)", 20), (DENSE, 8)]
FRONT = [(NORM, 2), (DENSE, 5), ("void vllm::moe::topkGating<8, 128>(float*)", 4), ("moe_align_block_size_kernel", 3)]
BACK = [(QUANTISE, 1), (EXPERTS, 50), (SILU, 2), (QUANTISE, 1), (EXPERTS, 30), ("moe_sum_kernel", 2)]
STOCK = [*FRONT, *BACK, (NORM, 3), (QUANTISE, 1)]
FUSED = [("moe_norm_h2048", 2), ("moe_gate_route_sort_e128_k8_h2048", 4), (EXPERTS, 50)]
FUSED += [("moe_silu_and_mul_d768", 1), (EXPERTS, 30), ("moe_combine_h2048_k8", 1)]
SHARED = [(QUANTISE, 1), (CUTLASS, 7), (SILU, 1), (QUANTISE, 1), (CUTLASS, 6)]


def in_line(kernels, start=0.0, stream=7):
    rows = []
    for name, duration in kernels:
        rows.append([start, duration, stream, name])
        start += duration
    return rows


class StandIn(BaseHTTPRequestHandler):
    """Its steps take 1000 us, and 900 with the plugin on."""

    order, steps = inside.REST, ()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompts = body["prompt" if self.path == "/v1/completions" else "input_ids"]
        tokens = body.get("max_tokens") or body["sampling_params"]["max_new_tokens"]
        folder, switch = Path(os.environ[inside.FOLDER_VARIABLE]), os.environ.get("MOEGEN_PLUGIN")
        order = (folder / inside.ORDER).read_bytes()
        if order != StandIn.order:
            if order == inside.REST:
                step = [("spin_kernel(long)", 99), *[*ATTENTION, *(FUSED if switch else STOCK)] * 3]
                kernels = in_line(step * len(StandIn.steps)) if StandIn.order == inside.TRACE else []
                reply = {"device": "stand-in", "steps": StandIn.steps, "kernels": kernels}
                (folder / inside.REPLY).write_text(json.dumps(reply))
            StandIn.order, StandIn.steps = order, []
        if switch and "--hang-when-traced" in sys.argv and order == inside.TRACE:
            time.sleep(60)
        times = {"gpu_us": 900 if switch else 1000, "host_us": 10, "host_was_ahead": True, "requests": len(prompts)}
        sizes = [sum(map(len, prompts)), *[len(prompts)] * (tokens - 1)]
        StandIn.steps = [*StandIn.steps, *(times | {"tokens": size} for size in sizes)]
        if switch == "check":
            print(f"INFO moe-gen's check found no real difference in {len(StandIn.steps)} steps.")
        self.do_GET()


if __name__ == "__main__":
    if os.environ.get("MOEGEN_PLUGIN"):
        if "--fail-with-plugin" in sys.argv:
            sys.exit("RuntimeError: planted")
        print("INFO [parts.py:70] moe-gen runs 3 of 3 routers.\nmoe-gen[12]: cache hit")
    port = next(int(word.partition("=")[2]) for word in sys.argv if word.startswith("--port="))
    HTTPServer(("127.0.0.1", port), StandIn).serve_forever()

# The stand-in starts faster without these.
import pytest  # noqa: E402
import torch  # noqa: E402

from bench.live import measure, plan, report, results, shapes, stages  # noqa: E402
from bench.live.__main__ import main  # noqa: E402
from bench.live.inside import recorder, weights  # noqa: E402
from bench.live.kernels import Kernel  # noqa: E402


def first_layer(layer, change=lambda rows: rows):
    rows = change(in_line([*ATTENTION, *layer, *ATTENTION, *layer]))
    (found,) = stages.layers_in_step(sorted(map(Kernel._make, rows)))
    return found


def times_of(layer):
    return {stage: time for stage in stages.STAGES if (time := stages.stage_time([layer], stage))}


def test_a_layer_runs_from_the_output_projection_to_the_next_dense_gemm():
    front = {"norm": 2, "gate": 5, "top-k": 4, "sort": 3, "quantise": 1}
    back = {"GEMM 1": 50, "activation": 3, "GEMM 2": 30, "sum": 2, "next norm": 4}
    assert times_of(first_layer(STOCK)) == front | back
    assert times_of(first_layer(FUSED)) == {"norm": 2, "gate": 4, "GEMM 1": 50, "activation": 1, "GEMM 2": 30, "sum": 1}


def test_an_early_launch_adds_only_what_it_moves_the_end():
    def launch_early(rows):
        return [[at - 45, time + 45, s, name] if name == SILU else [at, time, s, name] for at, time, s, name in rows]

    assert times_of(first_layer(STOCK, launch_early)) == times_of(first_layer(STOCK))


@pytest.mark.parametrize(("gap", "overhead"), [(2, 26), (300, 24)])
def test_a_launch_gap_counts_and_a_wait_for_the_host_does_not(gap, overhead):
    layer = first_layer(STOCK, lambda rows: [[at + gap * (n > 4), *rest] for n, (at, *rest) in enumerate(rows)])
    assert stages.overhead(layer) == overhead


@pytest.mark.parametrize("place", [1, 2, len(FRONT), len(FRONT) + len(BACK)])
def test_a_shared_expert_in_line_is_expert_work(place):
    layer = first_layer([*STOCK[:place], *SHARED, *STOCK[place:]])
    assert times_of(layer) == times_of(first_layer(STOCK)) | {"shared expert": 16}


def test_a_quantiser_that_the_shared_expert_borrows_is_overhead():
    layer = first_layer([*FUSED[:2], ("moe_dispatch_h2048_k8", 3), *SHARED[1:], *FUSED[2:]])
    assert (stages.overhead(layer), times_of(layer)["shared expert"]) == (11, 15)


@pytest.mark.parametrize("wait", [0, 5])
def test_a_shared_expert_aside_adds_only_the_wait_for_it(wait):
    def add_stream(rows):
        start, join = rows[len(ATTENTION) + 1][0], rows[len(ATTENTION) + len(FRONT) + len(BACK)][0]
        aside = in_line([*SHARED[:-1], (CUTLASS, join + wait - start - 10 if wait else 6)], start, stream=9)
        return [*aside, *([at + wait * (at >= join), *rest] for at, *rest in rows)]

    times = times_of(first_layer(STOCK, add_stream))
    assert times.pop("shared expert", 0) == wait
    assert times == times_of(first_layer(STOCK))


def test_a_change_is_taken_round_by_round():
    assert report.change([100, 200, 400, None], [90, 184, 376, 5]) == "-8.0% ±2.0"


def test_waves_fit_the_gpu_and_keep_a_pair_together():
    def waves(models, gib, servers=16):
        jobs = [job for text in models for job in plan.jobs_of(text, ["vllm"], ["off", "on"], None, False)]
        packed = plan.pack_waves(jobs, plan.Workload(), gib * plan.GIB, servers)
        return [[job.name.removeprefix("vllm-") for job in wave] for wave in packed]

    deep, small = ["qwen3-48-off", "qwen3-48-on"], ["trinity-4-off", "trinity-4-on"]
    assert waves(["qwen3:48", "trinity", "trinity"], 139) == [deep, small]
    assert waves(["qwen3:48"], 78) == [deep[:1], deep[1:]]
    assert waves(["trinity", "qwen3:check:eager"], 139) == [[*small, "qwen3-4-eager-check"]]
    assert len(waves(["trinity", "qwen3"], 139, servers=3)) == 2


def test_the_estimate_of_the_weights_is_near_the_checkpoint():
    assert shapes.weight_bytes(shapes.with_layers(shapes.SHAPES["qwen3"], 48)) == pytest.approx(61.1e9, rel=0.02)


def test_a_folder_has_dummy_weights_unless_it_holds_some(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(shapes.SHAPES["trinity"]))
    (job,) = plan.jobs_of(f"{tmp_path}:6", ["vllm"], ["on"], None, False)
    assert (job.checkpoint_bytes, len(job.config["layer_types"])) == (0, 6)
    (tmp_path / "model.safetensors").write_bytes(b"1234")
    assert plan.jobs_of(str(tmp_path), ["vllm"], ["on"], None, False)[0].checkpoint_bytes == 4
    with pytest.raises(ValueError, match="holds weights"):
        plan.jobs_of(str(tmp_path), ["vllm"], ["on"], 2, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("qwen4", "neither a folder"),
        ("qwen3:fast", "'fast' in 'qwen3:fast'"),
        ("qwen3:1", "at least 2 layers"),
        ("qwen3:480", "needs about"),
        ("--prefill 1", "at least 64"),
        ("--vllm-python /no/python", "is not a program"),
        ("--report /no/folder", "holds no results"),
    ],
)
def test_bad_input_is_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(["--plan", "--gpu-memory=139", *arguments.split()])
    assert message in capsys.readouterr().err


@pytest.fixture
def live(tmp_path, capsys):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{__file__}" "$@"\n')
    python.chmod(0o755)

    def run(*arguments):
        common = [f"--vllm-python={python}", f"--sglang-python={python}", f"--output={tmp_path / 'out'}"]
        with mock.patch.object(measure, "CHECK_WAIT_S", 0.1):
            status = main([*common, "--gpu-memory=139", "--batches=1,4", "--prefill=64", "--servers=8", *arguments])
        return status, capsys.readouterr().out

    return run


def test_a_run_reports_both_engines_and_its_folder_reports_the_same(live, tmp_path, monkeypatch):
    monkeypatch.setenv("MOEGEN_PLUGIN", "1")
    status, text = live("qwen3", "--modes=off,on,control,check", "--then=echo $LIVE_URL")
    assert status == 0
    for engine in plan.ENGINES:
        assert f"| {engine}-qwen3-4 | GPU |" + " 1000 → 900, -10.0% ±0.0 (control +0.0% ±0.0) |" * 3 in text
        assert f"| {engine} | 3.00 over 2 | 3.00 over 1 |" in text
        assert f"- {engine}-qwen3-4-on: moe-gen runs 3 of 3 routers." in text
        assert text.count(f"- {engine}-qwen3-4-check: moe-gen's check") == 1
    assert "cache hit" not in text
    assert report.render(tmp_path / "out") == text
    ports = [int(result["then"].split(":")[-1]) for result in results.load(tmp_path / "out") if "then" in result]
    assert len(ports) == 6
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", ports[0])), "a server outlived the run"


def test_a_server_that_fails_is_dropped_alone(live):
    status, text = live("qwen3", "--vllm-args=--fail-with-plugin", "--sglang-args=--hang-when-traced", "--timeout=6")
    assert status == 1
    assert "- vllm-qwen3-4-on: RuntimeError: planted" in text
    assert "- sglang-qwen3-4-on: **Failed:** timed out" in text
    assert "| vllm-qwen3-4 | GPU | 1000 → -" in text
    assert "| sglang-qwen3-4 | GPU | 1000 → 900" in text
    assert "| sglang-qwen3-4 | 24.0 / - = -" in text


def test_the_deadline_keeps_what_there_is(live):
    # The run reads this clock at its start, and ahead of each of its two waves.
    now = time.monotonic()
    with mock.patch("bench.live.__main__.time", **{"monotonic.side_effect": [now, now, now + 600]}):
        status, text = live("qwen3", "--engines=sglang,vllm", "--servers=2", "--seconds=600")
    assert status == 1
    assert "- vllm-qwen3-4-off: **Failed:** the run ended before its turn" in text
    assert "- sglang-qwen3-4-on: moe-gen runs" in text


def test_the_recorder_times_the_outermost_call_and_only_on_order(tmp_path, monkeypatch):
    monkeypatch.setenv(inside.FOLDER_VARIABLE, str(tmp_path))
    (tmp_path / inside.ORDER).write_bytes(inside.REST)
    cuda = mock.Mock(**{"get_device_name.return_value": "GPU"})
    cuda.Event.return_value.elapsed_time.return_value = 2.0
    monkeypatch.setattr(recorder.torch, "cuda", cuda)
    worker = recorder.Recorder()
    model = worker.timed(worker.timed(lambda value: value + 1))
    for order, rows in ((inside.REST, 1), (inside.TIME, 2), (inside.TIME, 3), (inside.REST, 4)):
        (tmp_path / inside.ORDER).write_bytes(order)
        with worker.step(rows, rows):
            assert model(rows) == rows + 1
    steps = json.loads((tmp_path / inside.REPLY).read_text())["steps"]
    assert [(step["tokens"], step["gpu_us"]) for step in steps] == [(2, 2000), (3, 2000)]
    assert (cuda._sleep.call_count, cuda.Event.call_count) == (2, 4)


def test_random_weights_repeat_and_give_outputs_near_one():
    def make():
        shapes = {"gate": (64, 512), "norm": (512,), "w13_weight_scale_inv": (2, 1, 4)}
        tensors = {name: torch.zeros(shape) for name, shape in shapes.items()}
        tensors["w13_weight"] = torch.zeros(2, 128, 512, dtype=torch.float8_e4m3fn)
        weights.randomise(mock.Mock(named_parameters=tensors.items))
        return tensors

    model, hidden = make(), torch.randn(512, 256)
    assert torch.equal(model["gate"], make()["gate"])
    assert model["norm"].eq(1).all()
    expert = model["w13_weight"][1].float() * model["w13_weight_scale_inv"][1, 0, 0]
    assert [float((matrix @ hidden).std()) for matrix in (model["gate"], expert)] == pytest.approx([1, 1], rel=0.1)
