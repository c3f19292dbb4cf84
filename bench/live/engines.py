"""What differs between the engines, seen from outside: the command line, the environment and a request for tokens."""

import json
from pathlib import Path
from typing import Any, Protocol

from bench.live.plan import Job, Workload

# Both engines then take any prefill of the usual sizes in one step.
_STEP_TOKENS = 8192
Prompts = list[list[int]]


class Engine(Protocol):
    def arguments(self, job: Job, workload: Workload, model: Path, port: int) -> list[str]:
        """Python's arguments. The port after `port` is free too."""

    def prepare(self, folder: Path, environment: dict[str, str]) -> None:
        """`folder` is the server's own, and is on its PYTHONPATH."""

    def request(self, prompts: Prompts, tokens: int) -> tuple[str, dict[str, Any]]:
        """The path and the body that ask for exactly so many greedy tokens after each prompt."""


class Vllm:
    def arguments(self, job: Job, workload: Workload, model: Path, port: int) -> list[str]:
        graphs = json.dumps({"cudagraph_capture_sizes": list(workload.batches)})
        return [
            *("-m", "vllm.entrypoints.cli.main", "serve", str(model), "--host=127.0.0.1", f"--port={port}"),
            "--worker-extension-cls=bench.live.inside.vllm.Extension",
            "--skip-tokenizer-init",
            "--no-enable-prefix-caching",
            f"--max-model-len={workload.context}",
            f"--max-num-seqs={max(workload.batches)}",
            f"--max-num-batched-tokens={max(_STEP_TOKENS, workload.prefill)}",
            f"--kv-cache-memory-bytes={job.cache_bytes(workload)}",
            # With the cache's size given, this is only the share of the GPU that must be free at the start.
            "--gpu-memory-utilization=0.03",
            "--enforce-eager" if job.is_eager else f"--compilation-config={graphs}",
            *([] if job.checkpoint_bytes else ["--load-format=dummy"]),
        ]

    def prepare(self, folder: Path, environment: dict[str, str]) -> None:
        # No server may load a graph that was compiled in another mode, or for an older plugin.
        environment["VLLM_CACHE_ROOT"] = str(folder / "vllm-cache")

    def request(self, prompts: Prompts, tokens: int) -> tuple[str, dict[str, Any]]:
        body = {"prompt": prompts, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        return "/v1/completions", body | {"return_token_ids": True}


class Sglang:
    def arguments(self, job: Job, workload: Workload, model: Path, port: int) -> list[str]:
        graphs = ["--cuda-graph-bs-decode", *map(str, workload.batches)]
        graphs += ["--cuda-graph-bs-prefill", *map(str, sorted({32, workload.prefill}))]
        return [
            *("-m", "sglang.launch_server", f"--model-path={model}", "--host=127.0.0.1", f"--port={port}"),
            f"--nccl-port={port + 1}",
            "--skip-tokenizer-init",
            "--disable-radix-cache",
            "--random-seed=1",
            # Otherwise each idle server keeps a core busy while another is measured.
            "--sleep-on-idle",
            f"--context-length={workload.context}",
            f"--max-running-requests={max(workload.batches)}",
            f"--chunked-prefill-size={max(_STEP_TOKENS, workload.prefill)}",
            f"--max-total-tokens={workload.cache_tokens}",
            # The count of tokens bounds the cache. A lower share would count the other servers' memory against it.
            "--mem-fraction-static=0.97",
            *(["--cuda-graph-backend-decode=disabled", "--cuda-graph-backend-prefill=disabled"] * job.is_eager),
            *([] if job.is_eager else graphs),
            *([] if job.checkpoint_bytes else ["--load-format=dummy"]),
        ]

    def prepare(self, folder: Path, environment: dict[str, str]) -> None:
        # SGLang runs foreign code only through entry points, and only this server can find this one.
        package = folder / "moegen_bench-0.dist-info"
        package.mkdir()
        (package / "METADATA").write_text("Metadata-Version: 2.1\nName: moegen-bench\nVersion: 0\n")
        entry = "moegen_bench = bench.live.inside.sglang:attach"
        (package / "entry_points.txt").write_text(f"[sglang.srt.plugins]\n{entry}\n")
        if environment.get("SGLANG_PLUGINS"):
            environment["SGLANG_PLUGINS"] += ",moegen_bench"

    def request(self, prompts: Prompts, tokens: int) -> tuple[str, dict[str, Any]]:
        sampling = {"max_new_tokens": tokens, "temperature": 0, "ignore_eos": True}
        return "/generate", {"input_ids": prompts, "sampling_params": sampling}


BY_NAME: dict[str, Engine] = {"vllm": Vllm(), "sglang": Sglang()}
