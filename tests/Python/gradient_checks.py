"""What the tests of gradients share."""

import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

SCORES = {
    "softmax": lambda z: z.softmax(1),
    "sigmoid": torch.sigmoid,
    "sqrtsoftplus": lambda z: softplus(z).sqrt(),
    "relu(x) * x + exp(x / 4)": lambda z: z.relu() * z + (z / 4).exp(),
}


def assert_same_gradients(ours, reference, *inputs):
    """`ours` is a result, and `reference` makes it again from the inputs in float64."""
    wide = [one.detach().double().requires_grad_() for one in inputs]
    theirs = reference(*wide)
    seed = torch.randn_like(ours)
    expected = torch.autograd.grad(theirs, wide, seed.double())
    for mine, its in zip(torch.autograd.grad(ours, inputs, seed), expected, strict=True):
        assert its.abs().max() > 0
        assert_close(mine.double(), its, rtol=2e-5, atol=2e-5 * its.abs().max().item())
