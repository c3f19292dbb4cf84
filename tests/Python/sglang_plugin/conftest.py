"""The fixtures of the tests that need an installed SGLang."""

import contextlib

import pytest

# Without one, each test file skips itself.
with contextlib.suppress(pytest.skip.Exception):
    from sglang_fixtures import as_on_cuda, load_plugin, one_rank, torch_only  # noqa: F401
    from sglang_models import expert_kernels  # noqa: F401
