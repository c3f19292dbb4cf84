"""The tests use the installed moegen, or with PYTHONPATH=python the one in this tree."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
import torch
from engine_checks import checked, reported, said  # noqa: F401 - fixtures
from expert_stand_ins import launches  # noqa: F401 - a fixture

from moegen import _native

# For the package `bench`, which is not installed.
sys.path.append(str(Path(__file__).parents[2]))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="torch sees no CUDA device"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> Iterator[str]:
    """On "cpu", calls make all their usual checks, and the float64 reference then stands in for the kernels."""
    _native.allow_cpu(request.param == "cpu")
    yield request.param
    _native.allow_cpu(False)


@pytest.fixture
def leaf(device):
    """Makes a random tensor that requires a gradient."""
    torch.manual_seed(0)
    return lambda *shape, scale=1: (scale * torch.randn(shape)).to(device).requires_grad_()
