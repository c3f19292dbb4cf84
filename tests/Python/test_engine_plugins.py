"""What the plugins do that needs no engine."""

import copy

import pytest
import torch
from engine_checks import normal, some_bias

import moegen
from moegen._engines import gate, hooks, switch
from moegen._engines.gate import ServedGate
from moegen._engines.parts import Part
from moegen._engines.routing import Routing
from moegen.sglang import _plugin as sglang_plugin


@pytest.fixture
def environment(monkeypatch):
    def set_up(plugin="", distribution="", cuda="13.0"):
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setenv("MOEGEN_PLUGIN", plugin)
        monkeypatch.setenv("MOEGEN_DISTRIBUTION", distribution)

    return set_up


@pytest.mark.parametrize(
    ("settings", "is_on", "lines"),
    [
        ((), False, 0),
        (("0",), False, 0),
        (("1",), True, 0),
        (("Check",), True, 0),
        (("", "uniform"), True, 0),
        (("1", "", None), False, 1),
    ],
)
def test_the_switch(settings, is_on, lines, environment, said):
    environment(*settings)
    assert (switch.is_on(), len(said)) == (is_on, lines)
    assert switch.asks_for_check() == (settings == ("Check",))


def test_an_unknown_word_does_not_turn_the_plugin_on(environment):
    environment("disabled")
    with pytest.raises(moegen.InputError, match="must be on or off"):
        switch.is_on()


def test_a_distribution_stops_an_engine_without_cuda(environment):
    environment(distribution="uniform", cuda=None)
    with pytest.raises(moegen.Error, match="not built for CUDA"):
        switch.is_on()
    with pytest.raises(SystemExit, match="cannot be applied"):
        sglang_plugin.register()


def test_a_hook_is_checked_by_name_and_signature():
    assert hooks.find_function("copy:copy", "x") is copy.copy
    assert "takes (x), and not (x, y=None)" in hooks.failure_of(hooks.find_function, "copy:copy", "x, y=None")
    assert "cannot find clone" in hooks.failure_of(hooks.find, "copy:clone")
    assert "cannot find clone" in hooks.failure_of(hooks.find, "no_such_module:clone")


@pytest.mark.parametrize(
    ("served", "make_bias", "is_constant"),
    [
        (True, torch.nn.Parameter, True),
        (False, torch.nn.Parameter, False),
        (True, torch.clone, False),
        (True, lambda bias: torch.nn.Parameter(bias.bfloat16()), False),
    ],
)
def test_only_a_served_models_own_bias_is_constant(served, make_bias, is_constant, monkeypatch):
    monkeypatch.setattr(moegen.Router, "__call__", lambda router, *_, **__: (router.spec, None))
    spec, _ = Routing(normal(1, 8), 2, "sigmoid", True, bias=make_bias(some_bias(8)), served=served).run()
    assert spec["constant_tables"] == is_constant


def test_a_bias_that_is_made_up_or_cast_for_image_rows_is_not_constant():
    logits, bias = normal(1, 8), torch.nn.Parameter(some_bias(8))

    def is_constant(**biases):
        return Routing(logits, 2, "sqrtsoftplus", True, image_token_lo=3, served=True, **biases).spec.constant_tables

    assert is_constant(bias=bias, bias_vl=bias)
    assert not is_constant(bias_vl=bias)
    assert not is_constant(bias=bias, bias_vl=torch.nn.Parameter(bias.half()))


def is_gate_ours(hidden, weights, change=lambda logits: logits):
    """Whether the logits, which must be right if they are moe-gen's, did not come from the engine."""
    theirs = []

    def engine(rows):
        theirs.append(change(rows.float() @ weights.float().T))
        return theirs[-1]

    logits = ServedGate().logits(hidden, weights, torch.float32, engine)
    if theirs and logits is theirs[-1]:
        return False
    torch.testing.assert_close(logits, (hidden.double() @ weights.double().T).float(), rtol=0, atol=1e-3)
    return True


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda logits: logits.bfloat16().float(), None),
        (lambda logits: logits * 1.05, "other logits"),
        (lambda logits: logits + 1, "other logits"),
        (lambda logits: logits.bfloat16(), "another shape or dtype"),
        (lambda logits: (logits, None), "another shape or dtype"),
        (lambda logits: logits if len(logits) == 3 else logits.missing, "AttributeError"),
    ],
)
def test_a_gate_that_disagrees_stays_the_engines(change, words, device, said):
    hidden, weights = normal(3, 64, device=device).bfloat16(), normal(8, 64, seed=1, device=device).bfloat16()
    assert is_gate_ours(hidden, weights, change) == (words is None)
    assert [words in line for line in said] == [True] * (words is not None)


@pytest.mark.parametrize("is_hopper", [False, True])
def test_the_gate_hands_over_at_its_limit(is_hopper, device, said, monkeypatch):
    monkeypatch.setattr(gate, "is_hopper", lambda _: is_hopper)
    monkeypatch.setattr(gate, "_MOST_PRODUCTS", 70 * 8 * 64)
    hidden, weights = normal(71, 64, device=device).bfloat16(), normal(8, 64, seed=1, device=device).bfloat16()
    most = 70 if is_hopper else 64
    assert [is_gate_ours(hidden[:rows], weights) for rows in (most, most + 1)] == [True, False]
    assert not said
    assert not is_gate_ours(hidden[:1].double(), weights)
    assert "hidden_dtype" in said[0]


@pytest.mark.gpu
def test_a_router_first_needed_in_a_capture_is_left_to_the_engine_only_there():
    logits = normal(2, 24, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        reason = Routing(logits + 0, 2, "softmax", True).obstacle("none")
    assert "capture" in reason
    assert Routing(logits, 2, "softmax", True).obstacle("none") is None


def test_a_probe_leaves_the_random_numbers_alone(device):
    def next_draw(probe):
        torch.manual_seed(0)
        assert Part("a part").objection("a case", torch.device(device), probe) is None
        return torch.rand(4, device=device)

    assert torch.equal(next_draw(lambda: torch.rand(3, device=device)), next_draw(lambda: None))
