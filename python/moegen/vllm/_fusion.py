"""A pass over vLLM's compiled graphs, which moves a layer's gate, and the norms on either side, into moe-gen's ops.

It follows vLLM's fusion of all-reduces with norms. So a norm that vLLM has taken, or that an all-reduce parts from the
layer's sum, does not match.
"""

import hashlib
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from vllm import envs
from vllm.compilation.passes.inductor_pass import InductorPass

import moegen
from moegen._engines import kernels, switch
from moegen._engines.hooks import wrap
from moegen.vllm import _gate, _runner

_OPS = torch.ops.moegen
_VIEWS = (torch.ops.aten.view.default, torch.ops.aten.reshape.default)
_CAST = torch.ops.prims.convert_element_type.default
# Each norm's arguments.
_NORMS = {
    torch.ops.vllm_ir.rms_norm.default: ("x", "weight", "epsilon", "variance_size"),
    torch.ops.vllm_ir.fused_add_rms_norm.default: ("x", "x_residual", "weight", "epsilon", "variance_size"),
}
_HIDDEN, _LOGITS, _INPUT_IDS, _NAME, _LOGITS_DTYPE = range(5)


def _changes_nothing(node: Any) -> bool:
    if node.target not in _VIEWS:
        return False
    before, after = node.args[0].meta["val"].shape, node.meta["val"].shape
    return len(before) == len(after) and bool(statically_known_true(sym_eq(tuple(before), tuple(after))))


def _source(node: Any) -> Any:
    while _changes_nothing(node):
        node = node.args[0]
    return node


def _only_reader(node: Node) -> Node | None:
    while len(node.users) == 1:
        (node,) = node.users
        if not _changes_nothing(node):
            return node
    return None


def _make_norm(size: int, dtype: torch.dtype) -> moegen.Norm:
    return moegen.Norm(hidden_size=size, hidden_dtype=dtype)


def _norm_of(node: Node | None) -> tuple[Any, Any, Any, Any] | None:
    """Its rows, residual, weights and epsilon, if it is a norm that moe-gen has a kernel for."""
    if node is None or node.target not in _NORMS:
        return None
    given: dict[str, Any] = dict(zip(_NORMS[node.target], node.args, strict=False)) | node.kwargs
    rows, residual, weights = given["x"], given.get("x_residual"), given["weight"]
    if weights is None or given.get("variance_size") is not None:
        return None
    like = rows.meta["val"]
    has_one_dtype = all(each is None or each.meta["val"].dtype == like.dtype for each in (residual, weights))
    if not has_one_dtype or like.dim() != 2 or not kernels.is_valid(_make_norm, int(like.shape[1]), like.dtype):
        return None
    return rows, residual, weights, given["epsilon"]


def _replace_norm(norm: Node, op: Any, arguments: tuple[Any, ...]) -> None:
    """The op gives a list, where a norm gives a tensor or a pair."""
    graph, value = norm.graph, norm.meta["val"]
    is_single = isinstance(value, torch.Tensor)
    with graph.inserting_before(norm):
        made = graph.call_function(op, arguments)
        made.meta["val"] = [each.new_empty(each.shape) for each in ([value] if is_single else value)]
        if is_single:
            listed, made = made, graph.call_function(operator.getitem, (made, 0))
            made.meta["val"] = listed.meta["val"][0]
    norm.replace_all_uses_with(made)
    graph.erase_node(norm)


def _take_gate(layer: Node) -> None:
    if layer.args[_LOGITS] is None:
        return
    gate, dtype = _source(layer.args[_LOGITS]), None
    if gate.target is _CAST and gate.args[1] is torch.float32:
        gate, dtype = _source(gate.args[0]), torch.float32
    if gate.target is _OPS.vllm_gate.default and _source(gate.args[0]) is _source(layer.args[_HIDDEN]):
        layer.update_arg(_LOGITS, None)
        layer.update_arg(_LOGITS_DTYPE, dtype)


def _take_norm_before(layer: Node) -> None:
    node = _source(layer.args[_HIDDEN])
    if node.target is operator.getitem and node.args[1] == 0:
        node = node.args[0]
    if (norm := _norm_of(node)) is None:
        return
    name = layer.args[_NAME]
    if isinstance(name, Node) and name > node:
        node.prepend(name)  # a constant, which depends on nothing
    _replace_norm(node, _OPS.vllm_norm.default, (norm[0], name, *norm[1:]))


def _take_norm_after(layer: Node) -> None:
    node = _only_reader(layer)
    if node is not None and (norm := _norm_of(node)) is not None and _source(norm[0]) is layer:
        _replace_norm(node, _OPS.vllm_layer_and_norm.default, (*layer.args, *norm[1:]))


def _digest() -> str:
    """Of all that decides what a graph holds."""
    sources = [inspect.getsource(module) for module in (_gate, _runner, sys.modules[__name__])]
    # A distribution makes vLLM choose other expert kernels.
    return hashlib.sha256(repr([sources, switch.distribution_source() is None]).encode()).hexdigest()


class LayerFusion(InductorPass):  # type: ignore[misc]
    def __call__(self, graph: Graph) -> None:
        layers = graph.find_nodes(op="call_function", target=_OPS.vllm_layer.default)
        for step in (_take_gate, _take_norm_before, _take_norm_after):
            for layer in layers:
                step(layer)
        if layers:
            graph.eliminate_dead_code()

    def uuid(self) -> str:
        return _digest()


def _with_fusion(configure: Callable[..., None]) -> Callable[..., None]:
    def configured(manager: Any, config: Any) -> None:
        configure(manager, config)
        # That pass would take the next layer's norm, which gains more from the sum than from a quantiser.
        names = [type(each).__name__ for each in manager.passes]
        place = names.index("RMSNormQuantFusionPass") if "RMSNormQuantFusionPass" in names else len(names)
        manager.passes.insert(place, LayerFusion())

    return configured


def install() -> None:
    put = wrap("vllm.compilation.passes.pass_manager:PostGradPassManager.configure", "self, config", _with_fusion)
    # vLLM keeps compiled graphs between runs, under a key that covers these variables.
    digest = _digest()
    envs.environment_variables["MOEGEN_PLUGIN"] = lambda: digest
    if digest not in envs.compile_factors().values():
        raise moegen.Error("vLLM would mix up the graphs that it compiles with the plugin and without")
    put()
