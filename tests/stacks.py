"""Seeded random stacks, and models of them."""

import random

import torch

from sdnlab.models import Architecture, Classifier, Regressor, Scaling
from sdnlab.models.regressor import TargetScaling

EXAMPLE = "local(32, 0.5) pairs(64) tensorize pointwise(32) integrate(128) dense(64)"


def random_stack(seed):
    """Return a stack that can work, with at most one block of each kind that multiplies atoms."""
    rng = random.Random(seed)

    def some(kinds, most):
        sizes = ((rng.choice([6, 8, 12, 16]), rng.choice([0.4, 1, 2])) for _ in range(most))
        return [rng.choice(kinds).format(*size) for size in sizes][: rng.randint(0, most)]

    plain = ["pointwise({})", "pairs({})"]
    blocks = some([*plain, "local({}, {})", "local({}, {})"], 4)
    if rng.random() < 0.3:
        blocks.insert(rng.randint(0, len(blocks)), f"noise({rng.randint(1, 3)})")
    if rng.random() < 0.5:
        blocks += ["tensorize", *some(plain, 1)]
    last = rng.choice(["integrate(7)", "integrate(32)", "integrate(32)", "integrate"])
    return " ".join([*blocks, last, *some(["dense({})"], 2)])


def stacked_model(layers, seed=0, dimension=2, **shape):
    """Return a classifier for an even seed and a regressor for an odd one, with random weights."""
    torch.manual_seed(seed)
    scalings = [Scaling("fixed", (0.5,) * dimension, (1.5,) * dimension), Scaling("cloud")]
    parts = dimension, Architecture(layers=layers, **shape), scalings[seed // 2 % 2]
    if seed % 2:
        model = Regressor(["u", "v"], *parts, TargetScaling((1.0, -2.0), (0.5, 2.0)))
    else:
        model = Classifier("abc", *parts)
    for name, tensor in model.named_parameters():
        if name.endswith("bias") or tensor.ndim == 1:  # a fresh norm's are all alike
            tensor.data.add_(0.2 * torch.randn_like(tensor))
        elif (is_zero := tensor == 0).any():  # and a fresh network ignores its noise
            tensor.data[is_zero] = 0.3 * torch.randn(int(is_zero.sum()))
    model.output.weight.data *= 3  # so that an untrained answer depends clearly on the cloud
    return model.eval()
