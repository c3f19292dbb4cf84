"""Runs every block of every guide, as a reader would. docs/internals/testing.md says how a block is marked."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from guide_servers import ENGINES, free_port, real_engine, stand_in
from pages import ROOT, Block, blocks_of

GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
MODEL, PORT = "Qwen3-30B-A3B", "8000"
CONFIG = {
    "model_type": "qwen3_moe",
    "dtype": "bfloat16",
    "vocab_size": 128,
    "max_position_embeddings": 256,
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "intermediate_size": 128,
    "moe_intermediate_size": 64,
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "norm_topk_prob": True,
}


def unrun(blocks):
    """The places of those that nothing would run or check."""

    def is_run(index, block):
        if "file" in block.options:
            name = "cmake" if block.options["file"] == "CMakeLists.txt" else block.options["file"]
            return any(name in other.text for other in blocks[:index] + blocks[index + 1 :])
        if block.language == "text":
            return index > 0 and blocks[index - 1].language in ("sh", "python")
        if block.language == "log":
            return any(earlier.needs & ENGINES.keys() for earlier in blocks[:index])
        return block.language in ("sh", "python")

    return [block.place for index, block in enumerate(blocks) if not is_run(index, block)]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_has_no_block_that_nothing_runs(guide):
    blocks = blocks_of(guide)
    assert blocks
    assert unrun(blocks) == []


def test_a_block_that_nothing_runs_is_found():
    starts = [("text", {}), ("log", {}), ("py", {}), ("cpp", {}), ("json", {"file": "unused.json"}), ("sh", {})]
    blocks = [Block(language, language, options, "") for language, options in starts]
    assert unrun(blocks) == ["text", "log", "py", "cpp", "json"]


def shows(output, block):
    pattern = r".*".join(re.escape(" ".join(piece.split())) for piece in block.text.split("..."))
    return re.search(re.sub(r"\d+", r"\\d+", pattern) if block.language == "log" else pattern, " ".join(output.split()))


def save_model():
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(**CONFIG)).save_pretrained(MODEL)
    letters = tokenizers.models.BPE({chr(code): code for code in range(CONFIG["vocab_size"])}, [])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(letters)).save_pretrained(MODEL)


class Reader:
    """Follows a guide in the current folder, with the servers that it starts kept in `servers`."""

    def __init__(self, device, servers, capfd):
        self._device, self._servers, self._capfd = device, servers, capfd
        self._names, self._printed, self._engine, self._port = {}, "", None, None

    def follow(self, blocks, at_hand):
        was_run = False
        for block in blocks:
            if block.language == "text":
                assert not was_run or shows(self._printed, block), f"{block.place}:\n{self._printed}"
            elif block.language == "log":
                if self._engine is not None:
                    self._engine.wait_until(lambda log, block=block: shows(log, block))
            elif was_run := block.needs <= at_hand:
                self._run(block)
                self._printed = "".join(self._capfd.readouterr())

    def _run(self, block):
        if "file" in block.options:
            Path(block.options["file"]).write_text(block.text)
        elif block.language == "python":
            block.run_python(self._names, self._device)
        elif engines := block.needs & ENGINES.keys():
            self._start(min(engines), block.text)
        else:
            self._run_shell(block)

    def _start(self, engine, script):
        self._servers.close()
        self._port = free_port()
        script = script.replace(PORT, str(self._port))
        started = real_engine(engine, script, MODEL, self._port, Path("server.log"))
        self._engine = self._servers.enter_context(started)

    def _run_shell(self, block):
        address = f"localhost:{PORT}"
        if address in block.text and self._port is None:
            self._port = self._servers.enter_context(stand_in(CONFIG, self._device))
        script = block.text.replace(address, f"127.0.0.1:{self._port}")
        if not shutil.which("moegen-load"):  # as when the package is used from this tree
            script = f'moegen-load() {{ {shlex.quote(sys.executable)} -m moegen._loads.command "$@"; }}\n{script}'
        assert subprocess.run(["bash", "-eo", "pipefail", "-c", script], check=False).returncode == 0, block.place


def cases():
    """Each guide with each set of needs that a block of it has: on a GPU, and on the CPU if that will do."""
    for guide in GUIDES:
        needed = {block.needs for block in blocks_of(guide) if block.language != "log"}
        on_cpu = {needs for needs in needed if not needs & {"gpu", *ENGINES}}
        for needs in sorted(on_cpu | {needs | {"gpu"} for needs in needed}, key=sorted):
            device, marks = ("cuda", [pytest.mark.gpu]) if "gpu" in needs else ("cpu", [])
            yield pytest.param(guide, needs, device, id="-".join([guide.stem, *sorted(needs)]), marks=marks)


@pytest.mark.parametrize(("guide", "needs", "device"), list(cases()), indirect=["device"])
def test_a_guide_runs(guide, needs, device, tmp_path, monkeypatch, capfd):
    blocks = blocks_of(guide)
    folders = [Path(sys.executable).parent, ROOT / "build/bin", os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    text = "".join(block.text for block in blocks)
    for need in (needs - {"gpu"}) | ({"curl"} & {*text.split()}):
        if not (find_spec if need in ENGINES else shutil.which)(need):
            pytest.skip(f"{guide.name} needs {need}, which is not installed")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(Path(folder).resolve()) for folder in sys.path))
    for name, value in re.findall(r"^export (\w+)=(\S+)$", text, re.MULTILINE):
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    if MODEL in text:
        save_model()
    with ExitStack() as servers:
        Reader(device, servers, capfd).follow(blocks, needs)
