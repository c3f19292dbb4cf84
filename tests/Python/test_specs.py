"""Making kernels, and all else that needs no tensors."""

import copy
import json
import pickle

import pytest
import torch
import transformers

import moegen

MIXTRAL = {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2, "num_hidden_layers": 3}


def test_spec_has_every_field_and_makes_the_same_router():
    router = moegen.Router(experts=64, top_k=6, logits_dtype=torch.bfloat16, ids_dtype=torch.int64)
    spec = router.spec
    assert (spec["logits_dtype"], spec["ids_dtype"], spec["score"]) == ("bf16", "i64", "softmax")
    assert moegen.Router(**spec).spec == spec
    spec["top_k"] = 1
    assert router.spec["top_k"] == 6
    assert repr(router) == "Router(experts=64, top_k=6, logits_dtype='bf16', ids_dtype='i64')"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"top_k": 9}, "top_k"),
        ({"topk": 2}, "topk.*top_k"),
        ({"scael": None}, "scael.*scale"),
        ({"logits_dtype": torch.float64}, "logits_dtype"),
        ({"bias": torch.zeros(8)}, "bias must be"),
        ({"scale": float("nan")}, "scale"),
        ({"kernel": "gate"}, "kernel"),
        ({"schedule": "fastest"}, "fastest"),
        ({"device": "cpu"}, "device must be a CUDA device"),
    ],
)
def test_a_bad_spec_is_refused_by_name(fields, message):
    with pytest.raises(moegen.Error, match=message) as caught:
        moegen.Router(**{"experts": 8, "top_k": 2, **fields})
    assert isinstance(caught.value, ValueError)


def test_a_config_comes_in_any_form(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(MIXTRAL))
    library = transformers.MixtralConfig(num_local_experts=8, num_hidden_layers=3, dtype=torch.bfloat16)
    expected = moegen.Router.from_model("mixtral").spec
    for config in (MIXTRAL, tmp_path, str(tmp_path / "config.json"), library):
        assert moegen.Router.from_config(config).spec == expected
        assert moegen.routers_of(config) == [([0, 1, 2], expected)]
    for bad, message in ((tmp_path / "absent", "absent"), (3, "config must be"), ({"model_type": "bert"}, "bert")):
        with pytest.raises(moegen.InputError, match=message):
            moegen.Router.from_config(bad)


def test_layers_and_overrides():
    assert moegen.Router.from_model("deepseek-v4-flash").spec["select"] == "top_k"
    assert moegen.Router.from_model("deepseek-v4-flash", 0).spec["select"] == "table"
    assert moegen.Router.from_model("deepseek-v4-flash", 0, vl_bias="mask").spec["bias"] == "score"
    # A default that follows from another field still does.
    assert moegen.Router.from_model("mixtral", experts=16, shared_experts=1).resolved["shared_id"] == 16
    assert moegen.Router.from_model("deepseek-v3", scale=None).spec["scale"] == 2.5
    with pytest.raises(moegen.InputError, match="scael"):
        moegen.Router.from_model("mixtral", scael=None)
    with pytest.raises(moegen.InputError, match="layer 0"):
        moegen.Router.from_model("deepseek-v3", 0)


def test_spec_holds_only_what_was_chosen():
    router = moegen.Router(experts=8, top_k=2, shared_experts=1)
    edited = moegen.Router(**{**router.spec, "groups": 4, "experts": 16, "bias": "score"})
    derived = ("groups_kept", "group_top", "shared_id")
    assert [edited.spec[name] for name in derived] == [None] * 3
    assert [edited.resolved[name] for name in derived] == [4, 2, 16]
    assert [moegen.Router(**router.resolved).spec[name] for name in derived] == [1, 1, 8]


def test_outputs_and_gate_rows():
    whole = moegen.Router(experts=8, top_k=2, hidden_size=16, logical_ids=True, sort="blocks")
    assert whole.outputs == ("weights", "ids", "logical_ids", "sorted_ids", "expert_ids", "num_tokens_post_pad")
    assert whole.gate_rows == 64
    packed = moegen.Router(experts=8, top_k=2, packed=True)
    assert (packed.outputs, packed.gate_rows) == (("packed",), 0)


def test_copies_are_the_same_kernel():
    activation = moegen.Activation(width=8, formula="clamped_silu", limit=3, device="cuda:1")
    for other in (copy.deepcopy(activation), pickle.loads(pickle.dumps(activation))):
        assert (type(other), other.spec) == (moegen.Activation, activation.spec)


def test_emit():
    router = moegen.Router(experts=8, top_k=2)
    assert "void pick(" in router.emit(name="pick", arch="sm_90")
    assert "moe.router" in router.emit("mlir", arch="sm_90")
    assert router.emit("cubin", arch="sm_80").startswith(b"\x7fELF")
    assert len(router.emit(launcher=True, arch="sm_90")) > len(router.emit(arch="sm_90"))
    with pytest.raises(moegen.InputError, match="stage must be one of"):
        router.emit("llvm")


def test_cpu_tensors_are_refused():
    with pytest.raises(moegen.InputError, match="logits is on the CPU"):
        moegen.Router(experts=8, top_k=2)(torch.zeros(1, 8))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_preparing_without_a_gpu_says_so():
    with pytest.raises(moegen.Error, match="no CUDA device") as caught:
        moegen.Router(experts=8, top_k=2).prepare()
    assert not isinstance(caught.value, ValueError)


def test_a_disputed_key_is_refused_unless_its_field_is_given():
    config = {**MIXTRAL, "norm_topk_prob": False}
    for read in (moegen.Router.from_config, moegen.routers_of):
        with pytest.raises(moegen.InputError, match=r"norm_topk_prob is 'false'.*with renormalize="):
            read(config, renormalize=None)
    settled = moegen.Router.from_config(config, renormalize=False).spec
    assert not settled["renormalize"]
    assert moegen.routers_of(config, renormalize=False) == [([0, 1, 2], settled)]


def test_like_reads_a_config_by_another_types_rules():
    config = {**MIXTRAL, "model_type": "brand_new"}
    with pytest.raises(moegen.InputError, match="with like="):
        moegen.Router.from_config(config)
    assert moegen.Router.from_config(config, like="mixtral").spec == moegen.Router.from_config(MIXTRAL).spec
    assert moegen.routers_of(config, like="mixtral") == moegen.routers_of(MIXTRAL)


def test_an_expert_gemm_may_launch_only_after_the_gates_blocks():
    def triggers_after_the_gate(sort):
        source = moegen.Router(experts=128, top_k=8, hidden_size=2048, sort=sort).emit(rows=1, arch="sm_90")
        return source.rindex("moe::pdl_trigger();") > source.rindex("moe::post_part<")

    assert [triggers_after_the_gate(sort) for sort in ("blocks", "ragged", "none")] == [True, False, False]
