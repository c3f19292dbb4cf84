"""Turns the command line's models into jobs, one for each server, and packs those into waves that fit the GPU."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.live import shapes

ENGINES = ("vllm", "sglang")
# The value of MOEGEN_PLUGIN. The control is a second server without the plugin, and shows the noise.
MODES = {"off": None, "on": "1", "control": None, "check": "check"}
PROMPT_TOKENS = 16
GIB = 1 << 30
# A CUDA context, graphs and a prefill's activations.
_WORKING_BYTES = 9 * GIB // 2


@dataclass(frozen=True)
class Workload:
    batches: Sequence[int] = (1, 16, 128)
    prefill: int = 4096
    steps: int = 64
    rounds: int = 3

    @property
    def context(self) -> int:
        return max(self.prefill, 2 * self.steps) + 256

    @property
    def cache_tokens(self) -> int:
        return max(max(self.batches) * (self.steps + 128), 4 * self.context)


@dataclass(frozen=True)
class Job:
    engine: str
    model: str
    mode: str
    config: shapes.Config
    is_eager: bool = False
    folder: Path | None = None
    checkpoint_bytes: int = 0  # 0 for dummy weights

    @property
    def text_config(self) -> shapes.Config:
        return dict(self.config.get("text_config", self.config))

    @property
    def group(self) -> str:
        """Jobs of one group differ only in their mode."""
        return f"{self.engine}-{self.model}-{self.text_config['num_hidden_layers']}{'-eager' * self.is_eager}"

    @property
    def name(self) -> str:
        return f"{self.group}-{self.mode}"

    def cache_bytes(self, workload: Workload) -> int:
        return workload.cache_tokens * shapes.cache_bytes_per_token(self.text_config)

    def gpu_bytes(self, workload: Workload) -> int:
        weights = self.checkpoint_bytes or shapes.weight_bytes(self.text_config)
        return weights + self.cache_bytes(workload) + _WORKING_BYTES


def _read_model(name: str) -> tuple[shapes.Config, Path | None, int]:
    if name in shapes.SHAPES:
        return shapes.SHAPES[name], None, 0
    folder = Path(name).resolve()
    if not (folder / "config.json").is_file():
        raise ValueError(f"'{name}' is neither a folder with a config.json nor one of {', '.join(shapes.SHAPES)}")
    try:
        config = json.loads((folder / "config.json").read_text())
    except ValueError as error:
        raise ValueError(f"{folder / 'config.json'} is not JSON: {error}") from None
    if not isinstance(config, dict) or "num_hidden_layers" not in config.get("text_config", config):
        raise ValueError(f"{folder / 'config.json'} has no num_hidden_layers")
    files = list(folder.glob("*.safetensors")) or list(folder.glob("*.bin"))
    return config, folder, sum(file.stat().st_size for file in files)


def jobs_of(text: str, engines: Sequence[str], modes: Sequence[str], layers: int | None, is_eager: bool) -> list[Job]:
    """Reads MODEL[:WORD...], whose words override the other arguments."""
    name, *words = text.split(":")
    for word in words:
        if word.isdecimal():
            layers = int(word)
        elif word not in (*ENGINES, *MODES, "eager"):
            raise ValueError(f"'{word}' in '{text}' is not a count of layers, an engine, a mode or 'eager'")
    config, folder, size = _read_model(name)
    if layers is not None:
        if size:
            raise ValueError(f"'{name}' holds weights, so its count of layers cannot change")
        if layers < 2:
            raise ValueError("a model needs at least 2 layers, since its last is not measured")
        if "text_config" in config:
            config = config | {"text_config": shapes.with_layers(config["text_config"], layers)}
        else:
            config = shapes.with_layers(config, layers)
    return [
        Job(engine, folder.name if folder else name, mode, config, is_eager or "eager" in words, folder, size)
        for engine in [word for word in ENGINES if word in words] or engines
        for mode in [word for word in MODES if word in words] or modes
    ]


def pack_waves(jobs: Sequence[Job], workload: Workload, gpu_bytes: int, most_servers: int) -> list[list[Job]]:
    """Keeps a group in one wave if it fits, so that its rounds interleave. Earlier jobs get earlier waves."""

    def fits(some: Sequence[Job]) -> bool:
        return len(some) <= most_servers and sum(job.gpu_bytes(workload) for job in some) <= gpu_bytes

    groups: dict[str, list[Job]] = {}
    for job in jobs:
        group = groups.setdefault(job.group, [])
        if group and group[0].folder != job.folder:
            raise ValueError(f"two models are both named '{job.model}'")
        if not fits([job]):
            need = job.gpu_bytes(workload) / GIB
            raise ValueError(f"{job.name} needs about {need:.0f} GiB, and a wave may take {gpu_bytes / GIB:.0f}")
        if job not in group:
            group.append(job)
    waves: list[list[Job]] = []
    for group in groups.values():
        for part in [group] if fits(group) else [[job] for job in group]:
            if wave := next((wave for wave in waves if fits(wave + part)), None):
                wave += part
            else:
                waves.append(list(part))
    return waves
