"""The gradients of a router's loss and sums, and with them those of its weights, by one generated kernel."""

from collections.abc import Collection

from torch import Tensor

from moegen._balance import CHOOSING_FIELDS, SHARED_FIELDS, BalanceBackward
from moegen._entry import routed_columns
from moegen._gradients.router import RouterRule, gradient_of_weights
from moegen._gradients.rule import Gradients, Named, Rule, Spec

_GRADIENT_NAMES = {"loss": "loss_grad", "prob_sums": "prob_sum_grads", "z_sums": "z_sum_grads"}
_OF_WEIGHING = ("renormalize", "epsilon", "scale", "weights_dtype")


def _backward_of(spec: Spec, **fields: object) -> BalanceBackward:
    return BalanceBackward(**{**spec, **fields, "kernel": "balance_backward"})


def _launch(backward: BalanceBackward, named: Named, given: Gradients) -> Tensor:
    gradients = {_GRADIENT_NAMES[name]: given[name].contiguous() for name in _GRADIENT_NAMES if name in given}
    others = {name: value for name, value in named.items() if name in backward._entry.roles}
    counts, live_rows = named["tallies"][:-1], named["tallies"][-1:]
    return backward(**others, counts=counts.view(-1, named["logits"].shape[1]), live_rows=live_rows, **gradients)


class BalanceRule(Rule):
    kept = frozenset({"logits", "valid_rows", "is_padding", "tallies"})
    differentiable = frozenset(_GRADIENT_NAMES)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._backward = _backward_of(spec)

    def gradients(self, named: Named, given: Gradients, _: Collection[str], /) -> Gradients:
        return {"logits": _launch(self._backward, named, given)}


class BalancedRouterRule(Rule):
    kept = RouterRule.kept | BalanceRule.kept
    differentiable = RouterRule.differentiable | BalanceRule.differentiable

    def __init__(self, router: Rule, balance: Rule, router_fields: set[str]) -> None:
        super().__init__(router.spec)
        self._router, self._balance, self._both = router, balance, None
        if router_fields <= CHOOSING_FIELDS and all(router.spec[name] == balance.spec[name] for name in SHARED_FIELDS):
            self._both = _backward_of(
                balance.spec, add_weights=True, **{name: self.spec[name] for name in _OF_WEIGHING}
            )

    def gradients(self, named: Named, given: Gradients, wanted: Collection[str], /) -> Gradients:
        if given.keys() <= BalanceRule.differentiable:
            return self._balance.gradients(named, given, wanted)
        if given.keys() <= RouterRule.differentiable:
            return self._router.gradients(named, given, wanted)
        if self._both is None:
            gradients = self._router.gradients(named, given, wanted)
            return gradients | {"logits": gradients["logits"] + self._balance.gradients(named, given, wanted)["logits"]}
        ids = routed_columns(named["ids"], self.spec["top_k"])
        of_weights = gradient_of_weights(self.spec, ids, given)
        assert of_weights is not None
        return {"logits": _launch(self._both, {**named, "ids": ids, "weight_grads": of_weights.contiguous()}, given)}
