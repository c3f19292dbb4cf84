"""An SGLang plugin that only the benchmark's servers can find."""

import functools
import sys
from typing import Any


def attach() -> None:
    # The server's other processes load plugins too, and these imports would only slow their start.
    if "sglang.srt.managers.scheduler" not in sys.modules:
        return
    from sglang.srt.model_executor.model_runner import ModelRunner
    from sglang.srt.model_loader import loader

    from bench.live.inside.recorder import Recorder
    from bench.live.inside.weights import randomise

    recorder = Recorder()
    forward = recorder.timed(ModelRunner.forward)

    @functools.wraps(forward)
    def step(runner: Any, forward_batch: Any, *args: Any, **kwargs: Any) -> Any:
        with recorder.step(len(forward_batch.input_ids), forward_batch.batch_size):
            return forward(runner, forward_batch, *args, **kwargs)

    ModelRunner.forward = step
    loader.initialize_dummy_weights = lambda model, *_args, **_kwargs: randomise(model)
