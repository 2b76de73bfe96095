"""Every block and model is a function of the measure, and not of its array."""

from dataclasses import replace

import pytest
import torch
from torch.nn import Linear, ReLU, Sequential, Tanh
from torch.testing import assert_close

import sdnlab
from sdnlab import Measure, nn
from sdnlab.dynamics import CuckerSmale, Descent, EnergyDistance, Gaussian, Pairs, Potential
from sdnlab.models import Architecture, Classifier, Scaling
from sdnlab.models.checkpoint import shipped
from tests.stacks import EXAMPLE, random_stack, stacked_model


def classifier(trunk, scaling, **shape):
    return Classifier("abc", 2, Architecture(trunk, **{"features": 16} | shape), scaling)


SUBJECTS = {
    "Interaction": lambda: nn.Interaction(2, 8),
    "relative Interaction": lambda: nn.Interaction(2, 8, relative=True),
    "LocalInteraction": lambda: nn.LocalInteraction(2, 8, radius=1.0),
    "relative LocalInteraction": lambda: nn.LocalInteraction(2, 8, 0.5, space=1, relative=True),
    "Elementary": lambda: nn.Elementary(lambda x, y: torch.sin(x - 2 * y)),
    "third order": lambda: nn.Elementary(lambda x, y, z: torch.sin(x + y * z), order=3),
    "PushForward": lambda: nn.PushForward(Linear(2, 3)),
    "Integrate": lambda: nn.Integrate(Sequential(Linear(2, 3), Tanh())),
    "Normalize": lambda: nn.Normalize(2),
    "Tensorize, built": lambda: Sequential(
        nn.Tensorize(), nn.PushForward(torch.sin), nn.Integrate()
    ),
    "Tensorize, sorted": lambda: Sequential(
        nn.Tensorize(), nn.Integrate(Sequential(Linear(4, 5), ReLU()))
    ),
    "CuckerSmale": lambda: Sequential(CuckerSmale(), CuckerSmale(kernel="text")),
    "the authors' classifier": lambda: classifier("authors", Scaling(), widths=(5,), radii=(0.9,)),
    "the paper's classifier": lambda: classifier("paper", Scaling("axes"), widths=(5,)),
    "KeepPosition": lambda: nn.KeepPosition(nn.Interaction(2, 8), 1),
    "AppendNoise of fixed draws": lambda: nn.AppendNoise(2, draws=4),
    "the example stack": lambda: stacked_model(EXAMPLE),
    "a stack with noise": lambda: stacked_model("noise(1) pairs(8) local(8, 1) integrate(16)"),
    "AnyPose": lambda: nn.AnyPose(Sequential(nn.Interaction(2, 8), nn.Integrate()), 2),
    "any pose": lambda: classifier("blocks", Scaling("cloud"), widths=(8,), pose=2),
    "Deep Sets": lambda: classifier("deep-sets", Scaling("fixed", (1, 2), (3, 4))),
    "committee": lambda: classifier(
        "committee", Scaling("fixed", (1, 2), (3, 4)), widths=(4,), features=120, head=()
    ),
    **{
        name: lambda name=name: sdnlab.load(name)
        for name in shipped()
        if name not in ("pointnet", "flow", "fates", "motion")
    },
    "motion": lambda: law_of_motion(),
}


def law_of_motion():
    """The shipped one, in units that suit clouds of size 1."""
    model = sdnlab.load("motion")
    model.recording = replace(model.recording, origin=(0.0, 0.0), spacing=0.5)
    return model


def learnt_flow():
    """Without its noise, which meets the contract only in law."""
    model = sdnlab.load("flow")
    model.log_noise.data.fill_(-10)
    return model


# These look at values to control their step, so they are not run on meta tensors.
FLOWS = {
    "Descent": lambda: Descent(
        Gaussian(1)
        + Potential(lambda x: x.tanh().sum(-1))
        + Pairs(lambda x, y: (x - y).cos().sum(-1))
    ),
    "Descent to a target": lambda: Descent(EnergyDistance(Measure(torch.randn(9, 2)))),
    "flow": learnt_flow,
    "fates": lambda: sdnlab.load("fates").scaled(noise=0),
}


STACKS = {f"stack {k}": lambda k=k: stacked_model(random_stack(k), k) for k in range(12)}


@pytest.fixture(params=[*SUBJECTS, *FLOWS, *STACKS])
def subject(request, path):
    """A function of (points, weights), a cloud for it, and its answer on that cloud."""
    module = (SUBJECTS | FLOWS | STACKS)[request.param]().eval()

    @torch.no_grad()
    def answer(points, weights):
        result = module(Measure(points, weights))
        return fingerprint(result) if isinstance(result, Measure) else result

    x = torch.randn(30, getattr(module, "dimension", 2), dtype=torch.float64)
    x[:, 2:4] *= 0.1 if x.shape[1] == 4 else 1  # velocities such as the flock predictor knows
    w = torch.rand(30, dtype=torch.float64) + 0.1
    return answer, x, w / w.sum(), answer(x, w)


def fingerprint(cloud):
    """Integrals of fixed waves, which tell measures apart and ignore how they are listed."""
    waves = torch.randn(cloud.dimension, 32, generator=torch.Generator().manual_seed(1))
    return (cloud.weights.unsqueeze(-1) * (cloud.points.float() @ waves + 1).sin()).sum(-2).float()


def same(a, b):
    assert_close(a, b, atol=3e-4, rtol=1e-4)


def test_the_answer_depends_on_the_weights(subject):
    answer, x, w, expected = subject
    assert (answer(x, w.flip(0)) - expected).abs().max() > 1e-3


def test_permutation(subject):
    answer, x, w, expected = subject
    order = torch.randperm(30)
    same(answer(x[order], w[order]), expected)


@pytest.mark.parametrize("filling", [0, 1e6, 1e300, float("nan"), float("inf")])
def test_padding(subject, filling):
    answer, x, w, expected = subject
    same(
        answer(torch.cat([torch.full_like(x[:7], filling), x]), torch.cat([0 * w[:7], w])), expected
    )


def test_splitting_atoms(subject):
    answer, x, w, expected = subject
    same(answer(torch.cat([x, x[:9]]), torch.cat([0.3 * w[:9], w[9:], 0.7 * w[:9]])), expected)


def test_the_rest_of_the_batch(subject):
    answer, x, w, expected = subject
    others = torch.stack([x + 0.1, x, 50 * torch.randn_like(x)])
    same(answer(others, torch.stack([w.flip(0), w, w]))[1], expected)


@pytest.mark.parametrize("distance", [1, 30])
def test_an_outlier_of_vanishing_mass(subject, distance, request):
    answer, x, w, expected = subject
    name, masses = request.node.callspec.params["subject"], (1e-2, 1e-6, 1e-12)
    if name == "committee" and distance > 1:  # an atom 10 deviations out weighs about e²³
        masses = 1e-2, 1e-16, 1e-22
    elif name == "shapes":  # its roots of fourth powers turn linear only below 1e-7
        masses = 1e-2, 1e-8, 1e-12
    with_outlier = torch.cat([x, torch.full_like(x[:1], distance)])
    moved = [
        (answer(with_outlier, torch.cat([w, w.new_tensor([mass])])) - expected).abs().max()
        for mass in masses
    ]
    assert moved[1] < 0.01 * moved[0] + 3e-4
    assert moved[2] < 3e-4


def test_noise_meets_the_contract_in_law():
    """Whatever the array, the result's law is the measure times a standard Gaussian."""
    x, w = torch.tensor([[0.0], [1], [1], [9]]), torch.tensor([0.25, 0.5, 0.25, 0])
    out = nn.AppendNoise(2).eval()(Measure(x.expand(20_000, -1, -1), w))
    assert_close(out.points[..., :1], x.expand(20_000, -1, -1))
    assert_close(out.weights[0], w)
    draws = out.points[..., 1:].flatten(1)
    assert_close(draws.mean(0), torch.zeros(8), atol=0.03, rtol=0)
    assert_close(draws.T.cov(), torch.eye(8), atol=0.04, rtol=0)


def test_the_contract_can_fail():
    """PointNet is exempt: its maximum sees an outlier however light."""
    model, x = sdnlab.load("pointnet"), torch.randn(30, 2)
    light = Measure(torch.cat([x, torch.full((1, 2), 30.0)]), [1] * 30 + [1e-12])
    assert (model(light) - model(Measure(x))).abs().max() > 0.1
