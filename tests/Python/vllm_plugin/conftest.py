"""The fixtures of the tests that need an installed vLLM."""

import contextlib

import pytest

# Without one, each test file skips itself.
with contextlib.suppress(pytest.skip.Exception):
    from vllm_fixtures import load_plugin, torch_paths, vllm_config  # noqa: F401
    from vllm_models import expert_kernels  # noqa: F401
