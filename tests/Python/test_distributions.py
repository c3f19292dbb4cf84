"""`moegen.Distributions`, with decks and with raw draws."""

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


def test_a_deck_gives_the_shares_within_the_group_limit(device):
    router = moegen.Router(experts=8, top_k=2, groups=4, groups_kept=1, deck=True)
    distributions = pickle.loads(pickle.dumps(moegen.Distributions(router, 2, device=device)))
    logits = torch.arange(8.0, device=device).repeat(4096, 1)
    distributions.set("real")
    distributions.set_layer(1, [4, 4, 2, 2, 1, 1, 1, 1])
    assert router(logits, **distributions.bind(0)).ids.unique().tolist() == [6, 7]
    ids = router(logits, **distributions.bind(1)).ids
    assert ids.flatten().bincount().tolist() == [2048, 2048, 1024, 1024, 512, 512, 512, 512]
    assert torch.equal(ids[:, 0] // 2, ids[:, 1] // 2)
    distributions.advance()
    assert not torch.equal(ids, router(logits, **distributions.bind(1)).ids)
    with pytest.warns(UserWarning, match="out of reach in 2 layers; in layer 0, .* expert 0 gets 50% and not 100%"):
        distributions.set("hot:1:100%")
    with pytest.raises(moegen.InputError, match="deck=True"):
        moegen.Distributions(moegen.Router(experts=8, top_k=2), device=device)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_deck_of_the_same_shape_for_other_experts_is_refused(device, requires_grad):
    narrow, wide = (moegen.Router(experts=experts, top_k=2, deck=True) for experts in (16, 32))
    bound = moegen.Distributions(wide, device=device).bind(0)
    logits = torch.randn(64, 32, device=device, requires_grad=requires_grad)
    assert wide(logits, **bound).ids.max() >= 16
    with pytest.raises(moegen.InputError, match="deck_experts must be 16, not 32"):
        narrow(logits[:, :16], **bound)


def test_an_engine_that_takes_logits_finds_the_dealt_experts(device):
    router = moegen.Router.from_model("deepseek-v3", deck=True, dense_logits=True)
    loads = moegen.Distributions(router, layers=4, routed_layers=range(3, 4), device=device)
    no_bias, logits = torch.zeros(256, device=device), torch.randn(50, 256, device=device)
    forced = router(logits, bias=no_bias, **loads.bind(3))
    engines = moegen.Router.from_model("deepseek-v3")(forced.dense_logits, bias=no_bias)
    assert torch.equal(engines.ids.sort().values, forced.ids.sort().values)
