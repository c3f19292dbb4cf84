"""vLLM's worker imports this module for its --worker-extension-cls, before it loads the model."""

import functools
from typing import Any

import torch
from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
from vllm.v1.worker.gpu_worker import Worker

from bench.live.inside.recorder import Recorder
from bench.live.inside.weights import randomise

_recorder = Recorder()
_warm_up, _execute_model = Worker.compile_or_warm_up_model, Worker.execute_model


class Extension:
    """Adds no method, since an extension may not override one of the worker's."""


@functools.wraps(_warm_up)
def _warm_up_and_attach(worker: Any, *args: Any, **kwargs: Any) -> Any:
    # Attaching afterwards keeps the recorder out of every trace and capture.
    result = _warm_up(worker, *args, **kwargs)
    model = worker.get_model()
    model.forward = _recorder.timed(model.forward)
    torch.cuda.CUDAGraph.replay = _recorder.timed(torch.cuda.CUDAGraph.replay)
    return result


@functools.wraps(_execute_model)
def _execute_step(worker: Any, scheduler_output: Any, *args: Any, **kwargs: Any) -> Any:
    with _recorder.step(scheduler_output.total_num_scheduled_tokens, len(scheduler_output.num_scheduled_tokens)):
        return _execute_model(worker, scheduler_output, *args, **kwargs)


Worker.compile_or_warm_up_model = _warm_up_and_attach
Worker.execute_model = _execute_step
DummyModelLoader.load_weights = lambda _loader, model, *_args, **_kwargs: randomise(model)
