"""Labs with one's own network or energy."""

import numpy as np
import panel as pn
import param
import pytest
import torch

import sdnlab
from sdnlab import InputError, Measure, dynamics, nn
from sdnlab.lab import ClassifyLab, FlockLab, FlowLab, ManifoldLab, TrainLab

CLOUD = Measure(torch.randn(30, 2, generator=torch.Generator().manual_seed(0)) * 3 + 7)


class Spreads(torch.nn.Module):
    """Has no parameters, and takes batches only."""

    def forward(self, cloud):
        return torch.einsum(
            "bn,bnd->bd", cloud.weights, (cloud.points - cloud.mean()[:, None]) ** 2
        )


def sliders(lab):
    return {w.label: w for w in pn.panel(lab).select(pn.widgets.FloatSlider) if w.visible}


@pytest.mark.parametrize("dimension", [2, 3])
def test_any_module_reads_a_file_in_its_own_units_and_stays_in_its_mode(dimension):
    network = torch.nn.Sequential(
        nn.Interaction(dimension, 8), nn.Integrate(torch.nn.Linear(8, 3)), torch.nn.Dropout(0.9)
    )
    cloud = Measure(torch.randn(30, dimension) * 3 + 7)
    lab = ClassifyLab(network=network, classes=["a", "b", "c"], effect=True)
    lab.open(cloud)
    assert network[2].training
    expected = network.eval()(cloud).softmax(-1).tolist()
    assert list(lab.prediction.values()) == pytest.approx(expected, abs=1e-4)


def test_a_module_for_batches_tells_wide_from_tall():
    lab = ClassifyLab(network=Spreads(), classes=["wide", "tall"], drawing=[[[-0.4, 0], [0.4, 0]]])
    assert lab.prediction["wide"] > 0.7
    heard = []
    lab.param.watch(lambda event: heard.append(event.new), "prediction")
    lab.rotate = 90
    assert heard == [lab.prediction] and lab.prediction["tall"] > 0.7


def test_tuning_lists_every_number_of_the_energy():
    lab = FlowLab(energy=dynamics.Gaussian(0.5), points=20)
    lab.tuning = {"strength": 2}
    assert lab.tuning == {"width": 0.5, "strength": 2}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ClassifyLab(network=Spreads(), classes=["a", "b", "c"]), "2 logits, but 3"),
        (lambda: ClassifyLab(network=nn.Interaction(2, 4)), "a logit for each"),
        (lambda: ClassifyLab(Spreads().state_dict()), "not a OrderedDict"),
        (lambda: ClassifyLab(model=Spreads()), "network="),
        (lambda: ClassifyLab().open([[0, 1]]), "a path or a Measure"),
        (lambda: FlowLab(dynamics.Gaussian(1)), "energy="),
        (lambda: FlowLab(target=sdnlab.Measure([[0.0, 1.0]])), r"\.open"),
        (lambda: ClassifyLab(network="digits"), "not a str"),
        (lambda: ClassifyLab(sdnlab.load("vae")), "not a Autoencoder"),
        (lambda: ManifoldLab(sdnlab.load("digits")), "shows a VAE"),
        (lambda: FlowLab(energy=lambda x, y: x - y), "such as Pairs"),
        (lambda: FlowLab(energy=dynamics.Gaussian(1), tuning={"wide": 1}), "width, strength"),
    ],
)
def test_what_a_lab_cannot_show_is_refused_with_the_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_each_model_can_be_handed_to_its_lab():
    assert ClassifyLab(sdnlab.load("shapes")).prediction["chair"] > 0.5
    assert FlowLab(sdnlab.load("flow")).player.frames[-1].time == 4
    assert (TrainLab(sdnlab.load("vae")).task, TrainLab(sdnlab.load("vae")).start) == ("vae", "own")

    vae, predictor = sdnlab.load("vae"), sdnlab.load("flock")
    for model in (vae, predictor):
        for weights in model.parameters():
            weights.data *= 0.9
    decoded = ManifoldLab(vae, x=1, y=0, points=128)._decoded.value.points
    assert torch.allclose(decoded, vae.decode([1, 0], 128).points, atol=1e-4)
    scene = FlockLab(predictor, birds=20)._scene.value
    expected = predictor.predict(Measure(scene.first.birds)).points
    assert torch.allclose(scene.predicted.points, expected, atol=1e-4)


def kernel(x, y, stiffness=0.5):
    return stiffness * (x - y).square().sum(-1)


class Spring(dynamics.Energy):
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def field(self, cloud, at=None):
        return dynamics.Pairs(lambda x, y: kernel(x, y, self.stiffness)).field(cloud, at)


class Kernel(param.Parameterized):
    stiffness = param.Number(0.5, bounds=(0, 9))

    def __call__(self, x, y):
        return kernel(x, y, self.stiffness)


@pytest.mark.parametrize(
    "energy",
    [
        dynamics.Pairs(kernel),
        dynamics.Pairs(Kernel()),
        Spring(0.5),
        lambda stiffness=0.5: stiffness * dynamics.Pairs(lambda x, y: kernel(x, y, 1)),
    ],
)
def test_a_number_in_an_energy_gets_a_slider_that_scales_it(energy):
    lab = FlowLab(energy=energy, points=20)
    variance = lab.player.frame.left.var(0).sum()
    assert lab.player.frame.energies == pytest.approx([variance], rel=1e-4)
    sliders(lab)["Stiffness"].value = 1.5
    assert lab.tuning == {"stiffness": 1.5}
    assert lab.player.frame.energies == pytest.approx([3 * variance], rel=1e-4)
    lab.player.position = 40
    assert lab.player.frame.left.var(0).sum() < variance / 4


def test_each_term_of_a_sum_has_its_own_sliders_and_starts_as_it_was_given():
    energy = dynamics.Gaussian(0.4) + 2 * dynamics.Gaussian(0.1, -1) + dynamics.Morse()
    energy += dynamics.PowerLaw(4, 2) + dynamics.Sinkhorn(CLOUD, 0.5)
    lab = FlowLab(energy=energy, points=20)
    names = {"Width", "Width 2", "Strength 2", "Weight", "Core", "Attraction", "Blur"}
    assert names <= set(sliders(lab))
    expected = energy(Measure(lab.player.frame.left)).item()
    assert lab.player.frame.energies == pytest.approx([expected], rel=1e-3)
    assert np.isfinite(lab._distances.value[0])
