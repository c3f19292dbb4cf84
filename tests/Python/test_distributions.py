import pickle
from collections import Counter
from pathlib import Path

import pytest
import torch

import moegen


def drawn(distributions, layer, device):
    router = moegen.Router(experts=6, top_k=2, select="sample")
    return router(torch.arange(6.0, device=device).repeat(300, 1), **distributions.bind(layer)).ids


def test_layers_and_steps_draw_apart_and_seeds_draw_alike(device):
    one, other = (moegen.Distributions(6, 2, seed=-7, device=device) for _ in range(2))
    first = drawn(one, 0, device)
    assert torch.equal(first, drawn(other, 0, device))
    assert not torch.equal(first, drawn(one, 1, device))
    assert not torch.equal(first, drawn(moegen.Distributions(6, device=device), 0, device))
    one.advance()
    assert not torch.equal(first, drawn(one, 0, device))


def test_sources(device):
    with torch.inference_mode():
        distributions = moegen.Distributions(6, 2, device=device)
    distributions.set("real")
    distributions.set_layer(1, torch.tensor([3, 0, 1, 0, 0, 0]))
    assert drawn(distributions, 0, device).unique().tolist() == [4, 5]
    assert drawn(distributions, 1, device).unique().tolist() == [0, 2]
    distributions.set("balanced")
    assert drawn(distributions, 1, device).flatten().bincount().tolist() == [100] * 6


def test_a_path_is_never_a_name(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("uniform").write_text("[1, 0, 0, 1, 0, 0]")
    distributions = moegen.Distributions(6, device=device)
    distributions.set(Path("uniform"))
    assert drawn(distributions, 0, device).unique().tolist() == [0, 3]


def test_a_pickled_one_can_be_set_and_advanced(device):
    distributions = pickle.loads(pickle.dumps(moegen.Distributions(6, 2, device=device)))
    assert (distributions.experts, distributions.layers) == (6, 2)
    before = drawn(distributions, 1, device)
    distributions.advance()
    assert not torch.equal(before, drawn(distributions, 1, device))
    distributions.set("hot:2:100%")
    assert drawn(distributions, 1, device).unique().tolist() == [0, 1]


def test_bad_input_changes_nothing(device):
    distributions = moegen.Distributions(6, 2, device=device)
    before = drawn(distributions, 1, device)
    for message, call in {
        "zipf": lambda: distributions.set("zipf:x"),
        "expert 1 must be": lambda: distributions.set_layer(1, [1, -1, 0, 0, 0, 0]),
        "not Counter": lambda: distributions.set_layer(1, Counter(range(6))),
        "not str": lambda: distributions.set_layer(1, "123456"),
        "layer must be from 0 to 1": lambda: distributions.bind(-1),
        "experts": lambda: moegen.Distributions(0, device=device),
    }.items():
        with pytest.raises(moegen.InputError, match=message):
            call()
    assert torch.equal(before, drawn(distributions, 1, device))
