"""`moegen.megatron` beside the installed Megatron-Core's own router, on one rank."""

import types

import pytest
import torch
from marks import on_cpu
from torch.testing import assert_close

import moegen
from bench import training
from bench.peers import training as peers
from moegen import losses

pytestmark = pytest.mark.filterwarnings("ignore")
LENGTH, SEQUENCES, HIDDEN, EXPERTS = 12, 3, 16, 16
V3 = {
    "moe_router_score_function": "sigmoid",
    "moe_router_enable_expert_bias": True,
    "moe_router_num_groups": 4,
    "moe_router_group_topk": 2,
    "moe_router_topk_scaling_factor": 2.5,
}
CONFIGS = {
    "softmax": {"moe_z_loss_coeff": 0.1},
    "one_group": {"moe_router_num_groups": 1, "moe_router_group_topk": 1},
    "pre_softmax": {"moe_router_pre_softmax": True, "moe_expert_capacity_factor": 1.0},
    "deepseek_v3": {**V3, "moe_router_load_balancing_type": "seq_aux_loss"},
    "every_loss": {
        "moe_router_score_function": "sqrtsoftplus",
        "moe_router_load_balancing_type": ["aux_loss", "seq_aux_loss", "global_aux_loss"],
        "moe_aux_loss_coeff": [1.0, 2.0, 3.0],
    },
}


@pytest.fixture
def megatron(device, monkeypatch):
    core = pytest.importorskip("megatron.core")
    from megatron.core.transformer.moe import moe_utils, router, router_replay
    from torch.testing._internal.distributed.fake_pg import FakeStore

    import moegen.megatron

    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "current_device", lambda: "cpu")
    monkeypatch.setattr(moe_utils.MoEAuxLossAutoScaler, "main_loss_backward_scale", torch.ones((), device=device))
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    groups = types.SimpleNamespace(
        **dict.fromkeys(("tp", "expt_tp", "cp", "tp_cp", "tp_dp_cp", "ep", "tp_ep"), torch.distributed.group.WORLD)
    )

    def pair(**options):
        """Our router and Megatron's, with the same state."""
        sizes = {"num_layers": 1, "hidden_size": HIDDEN, "num_attention_heads": 1, "num_moe_experts": EXPERTS}
        usual = {"moe_router_topk": 4, "moe_aux_loss_coeff": 1.0, "add_bias_linear": False}
        config = core.transformer.TransformerConfig(**sizes, **usual | options)
        ours, theirs = (
            kind(config=config, pg_collection=groups, is_mtp_layer=False, hash_moe_layer_threshold=None).to(device)
            for kind in (moegen.megatron.TopKRouter, router.TopKRouter)
        )
        torch.manual_seed(0)
        for name, tensor in theirs.state_dict().items():
            tensor.copy_(torch.randn(tensor.shape) * (0.3 if name == "weight" else 0.1))
        ours.load_state_dict(theirs.state_dict())
        ours.set_layer_number(1)
        theirs.set_layer_number(1)
        return ours, theirs

    with torch.compiler.set_stance("force_eager"):
        yield types.SimpleNamespace(pair=pair, groups=groups, utils=moe_utils, actions=router_replay.RouterReplayAction)
    moe_utils.get_moe_metrics_tracker().metrics.clear()
    torch.distributed.destroy_process_group()


def step(router, padding_mask=None):
    generator = torch.Generator().manual_seed(1)
    device = router.weight.device
    hidden = torch.randn(LENGTH, SEQUENCES, HIDDEN, generator=generator).to(device).requires_grad_()
    probs, routing_map = router(hidden, padding_mask)
    # A small seed leaves the losses a large part in the gradients.
    seed = torch.randn(probs.shape, generator=generator).to(device) / 100
    return probs, routing_map, torch.autograd.grad(probs, (hidden, router.weight), seed), dict(router.named_buffers())


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", CONFIGS)
def test_weights_map_gradients_and_counts_are_megatrons(megatron, device, name, padded):
    ours, theirs = megatron.pair(**CONFIGS[name])
    mask = (torch.arange(LENGTH)[:, None] >= torch.tensor([12, 7, 9])).to(device) if padded else None
    assert_close(step(ours, mask), step(theirs, mask), rtol=2e-5, atol=1e-6)


@on_cpu
def test_a_layer_takes_it_through_megatrons_hook(megatron, device):
    from megatron.core.transformer.moe.moe_layer import MoELayer, MoESubmodules

    _, theirs = megatron.pair(**CONFIGS["deepseek_v3"], moe_token_dispatcher_type="allgather")
    submodules = MoESubmodules(experts=lambda *_, **__: torch.nn.Identity(), router=moegen.megatron.TopKRouter)
    layer = MoELayer(theirs.config, submodules, layer_number=1, pg_collection=megatron.groups).to(device)
    layer.router.load_state_dict(theirs.state_dict())
    hidden = torch.randn(LENGTH, SEQUENCES, HIDDEN).to(device)
    assert type(layer.router) is moegen.megatron.TopKRouter
    assert_close(layer.route(hidden), theirs(hidden), rtol=2e-5, atol=1e-6)


def test_megatrons_replay_records_and_replays(megatron):
    ours, theirs = megatron.pair(**V3, moe_enable_routing_replay=True)
    ours.router_replay.set_router_replay_action(megatron.actions.RECORD)
    _, routing_map, *_ = step(ours)
    recorded = ours.router_replay.get_recorded_indices()
    assert routing_map.gather(1, recorded).all()
    step(theirs)
    for router in (ours, theirs):
        router.router_replay.set_target_indices(recorded.flip(0))
        router.router_replay.set_router_replay_action(megatron.actions.REPLAY_FORWARD)
    replayed = step(ours)
    assert torch.equal(replayed[1], routing_map.flip(0))
    assert_close(replayed, step(theirs), rtol=2e-5, atol=1e-6)


def test_the_losses_have_megatrons_values(megatron, device):
    logits = torch.randn(40, EXPERTS).to(device)
    routing_map, scores = megatron.utils.compute_routing_scores_for_aux_loss(logits, 4, "sigmoid")
    sums = moegen.Balance(experts=EXPERTS, top_k=4, score="sigmoid", z_loss=True, count_best=True)(logits, z_coeff=0.5)
    theirs = megatron.utils.switch_load_balancing_loss_func(scores, routing_map.sum(0), 40, 4, EXPERTS, 1.0)
    z_loss = megatron.utils.z_loss_func(logits, 1.0)
    assert_close(losses.megatron_balance(sums.prob_sums, sums.counts, sums.live_rows, 4), theirs, rtol=2e-5, atol=0)
    assert_close(losses.z_loss(sums.z_sums, sums.live_rows), z_loss, rtol=2e-5, atol=0)
    assert_close(sums.loss[0], theirs + z_loss / 2, rtol=2e-5, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"moe_router_load_balancing_type": "sinkhorn"}, "sinkhorn"),
        ({"moe_router_dtype": "fp64"}, "fp64"),
        ({"moe_router_num_groups": 4, "moe_router_group_topk": 2}, "sum of logits"),
    ],
)
def test_what_would_route_differently_is_refused(megatron, options, message):
    with pytest.raises(moegen.InputError, match=message):
        megatron.pair(**options)


@pytest.mark.usefixtures("megatron")
@pytest.mark.parametrize("model", training.MODELS)
def test_the_benchmark_compares_like_with_like(leaf, model):
    router = moegen.Router.from_model(model)
    spec = router.resolved
    logits, bias = (
        leaf(32, spec["experts"]),
        None if spec["bias"] == "none" else leaf(spec["experts"], scale=0.1).detach(),
    )
    ours = training.ours(router, bias)
    assert training.disagreement(ours, peers.megatrons(spec, bias), logits) == 0
    assert training.disagreement(ours, peers.megatrons({**spec, "scale": 2}, bias), logits) > 0.9
    assert (
        training.disagreement(training.ours(router, bias, count_best=False), peers.torchtitans(spec, bias), logits) == 0
    )
    if spec["score"] == "softmax":
        assert training.disagreement(ours, peers.transformers(spec, bias), logits) == 0
