"""Every public call, shipped model and task gives the CPU's answer under each card's rules."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import sdnlab
from sdnlab import InputError, Measure, dynamics, kernels, nn
from sdnlab.data.builtin import school
from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, paper_scene
from sdnlab.models import encoder, parts, save
from sdnlab.models.checkpoint import shipped
from sdnlab.training import train
from tests.steps import TASKS, small_task
from tests.test_contract import FLOWS, SUBJECTS

BLOCKS = {
    **{name: make for name, make in (SUBJECTS | FLOWS).items() if name not in shipped()},
    "AppendNoise": lambda: nn.AppendNoise(2),
}
ENERGIES = {
    "Pairs": lambda _: dynamics.Pairs(lambda x, y: (x - y).cos().sum(-1)),
    "PowerLaw": lambda _: dynamics.PowerLaw(2, 0),
    "Gaussian": lambda _: 2 * dynamics.Gaussian(0.5),
    "Morse": lambda _: dynamics.Morse(),
    "Potential": lambda _: dynamics.Potential(lambda x: x.square().sum(-1)) + dynamics.Entropy(0.1),
    "EnergyDistance": dynamics.EnergyDistance,
    "KernelDistance": dynamics.KernelDistance,
    "Sinkhorn": lambda target: dynamics.Sinkhorn(target, 0.5),
}
WHERE = ["card", "host"]


def cloud(n=24, d=2, batch=()):
    """In float64, as a file gives it."""
    return Measure(torch.randn(*batch, n, d).double(), torch.rand(*batch, n) + 0.1)


def plain(value):
    if isinstance(value, Measure):
        return plain(value.points), plain(value.weights)
    return value.detach().cpu().float() if torch.is_tensor(value) else value


def agree(card, work, tolerance=1e-3):
    """`work(device)`, on the CPU and then on the card."""
    results = []
    for device in (torch.device("cpu"), card.device):
        torch.manual_seed(0)
        with kernels.use("torch"):
            results.append(tree_map(plain, work(device)))
    assert card.operations
    assert_close(*results, atol=tolerance, rtol=tolerance)


def with_gradients(function, *clouds):
    leaves = [t.detach().requires_grad_() for c in clouds for t in (c.points, c.weights)]
    result = function(*map(Measure, leaves[::2], leaves[1::2]))
    values = result.points if isinstance(result, Measure) else result
    return values, torch.autograd.grad(values.square().sum(), leaves, materialize_grads=True)


def test_the_lists_here_hold_every_public_block_and_energy():
    met = {type(part).__name__ for make in BLOCKS.values() for part in make().modules()}
    calls = {
        "order",
        "lipschitz_bound",
        "rollout",
        "trajectory",
        "NoFlockError",
        "Energy",
        "Entropy",
    }
    assert {*nn.__all__, *dynamics.__all__} - met - calls == set(ENERGIES)


def test_measures(card, tmp_path):
    sdnlab.write(tmp_path / "in.csv", cloud())

    def work(device):
        one = sdnlab.read(tmp_path / "in.csv").to(device)
        sdnlab.write(tmp_path / "out.csv", one)
        wild = torch.tensor([[0.0, 1], [torch.nan, 0], [2, 3]], device=device)
        return (
            one.mean(),
            sdnlab.read(tmp_path / "out.csv"),
            Measure.stack([one.named(()), Measure(wild, [1, 0, 2])])[1],
            Measure(torch.arange(6, device=device).view(3, 2), np.arange(3)),
            Measure.from_grid(torch.rand(3, 4).to(device), [np.arange(3), np.arange(4.0)]),
            one.with_points(one.points.long()).to(torch.zeros((), dtype=torch.float64)),
            cloud().with_points(torch.ones(24, 1, device=device)),
        )

    agree(card, work)


def test_a_measure_is_checked_in_one_wait(card):
    points = torch.randn(5, 2).to(card.device)
    Measure(points)
    assert len(card.waits) == 1
    with pytest.raises(InputError, match="5 of them hold NaN"):
        Measure(points * torch.nan)
    with pytest.raises(InputError, match="one is -2"):
        Measure(points, points.new_tensor([1, 1, -2, 1, 1]))


def test_pictures(card):
    a, b = cloud().to(card.device), cloud().to(card.device)
    assert_close(torch.tensor(sdnlab.plot(a).array()[:, :2]).float(), plain(a.points))
    assert len(sdnlab.plot(a, b, plan=True)) == 3
    assert len(sdnlab.plot(Measure.stack([a, b]))) == 2
    assert len(sdnlab.plot(dynamics.trajectory(nn.PushForward(torch.sin), a, 2))) == 3


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("name", BLOCKS)
def test_blocks(card, name, where):
    block = BLOCKS[name]().eval()
    if where == "host" and not list(block.parameters()):
        block = torch.nn.Sequential(nn.PushForward(torch.nn.Linear(2, 2)), block)

    def work(device):
        batch = cloud(20, batch=[2]).to(device if where == "card" else "cpu")
        if name == "AppendNoise":  # noise depends on the dtype
            batch = batch.to(torch.float32)
        return with_gradients(block.to(device), batch)

    agree(card, work)


def test_a_lipschitz_bound(card):
    agree(card, lambda device: nn.lipschitz_bound(nn.Interaction(2, 4).to(device)))


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("name", shipped())
def test_shipped_models(card, name, where, tmp_path):
    def work(device):
        model = sdnlab.load(name).to(device)
        save(model, tmp_path / "model.safetensors")
        given = cloud(40, model.dimension).to(device if where == "card" else "cpu")
        answers = [with_gradients(model, given)[0], sdnlab.load(tmp_path).state_dict()]
        if name == "vae":
            decoded = model.decode(np.array([0.5, 1]), 30), model.decode(model.encode(given), 30)
            return *answers, model.posterior(given), decoded
        if name == "flow":
            return *answers, model.predict(given, model.course.step * 2), model.velocity(given)
        if name == "fates":
            ends = {"upper": [[1.0, 1]], "lower": [[1.0, -1]]}
            chances = model.scaled(noise=0, interaction=0).fates(given, 0.1, ends)
            return *answers, model.mass(given, 0.1), model.growth(given), chances
        if name == "motion":
            return (
                *answers,
                model.start(school.simulated(), 9),
                model.kernel([9.0, 40]),
                dynamics.order(given),
            )
        predicted = model.predict(given)
        if name == "flock":
            return *answers, predicted, model.doubt(given, predicted) is None
        return *answers, predicted, model.influence(given), model.attribution(given)

    agree(card, work, 5e-3)


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize("name", ["digits", "pointnet", "flock", "flow"])
def test_large_clouds_are_merged_or_dealt_into_parts(card, name, where, monkeypatch):
    monkeypatch.setattr(encoder, "MAX_ATOMS", 40)
    for module in ("encoder", "flock", "flow"):
        monkeypatch.setattr(f"sdnlab.models.{module}.most_atoms", lambda _: 96)

    def work(device):
        model = sdnlab.load(name).to(device)
        given = cloud(100, model.dimension).to(torch.float32 if where == "card" else torch.float64)
        given = given.to(device if where == "card" else "cpu")
        assert parts.exceeds(given, 96)
        return model.velocity(given) if name == "flow" else model.predict(given)

    agree(card, work, 5e-3)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("digits", "predict"),
        ("digits", "influence"),
        ("vae", "encode"),
        ("flock", "predict"),
        ("flow", "velocity"),
    ],
)
def test_a_model_on_a_card_never_answers_nan(card, name, method):
    model = sdnlab.load(name).to(card.device)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.fill_(1e30)
    with pytest.raises(InputError, match="overflows"):
        getattr(model, method)(cloud(24, model.dimension).to(card.device))


@pytest.mark.parametrize(("name", "said"), [("digits", "set the cloud's scale"), ("flow", "far")])
def test_a_model_on_a_card_warns_of_a_stray_point(card, name, said):
    model, points = sdnlab.load(name).to(card.device), torch.rand(24, 2)
    points[0] = 1e5
    answer = model.velocity if name == "flow" else model.predict
    with pytest.warns(sdnlab.InputWarning, match=said):
        answer(Measure(points).to(card.device))


@pytest.mark.parametrize("other", WHERE)
def test_distances(card, other):
    def work(device):
        a, b = cloud(12, batch=[2]).to(device), cloud(9).to(device if other == "card" else "cpu")
        return (
            with_gradients(sdnlab.wasserstein, a, b),
            with_gradients(lambda a, b: sdnlab.sinkhorn(a, b, 0.7, scaling=0.7), a, b),
            sdnlab.sinkhorn(a, b, 0.7),
            with_gradients(lambda a, b: sdnlab.sinkhorn(a, b, 0.7, reach=1), a, b),
            with_gradients(lambda a, b: sdnlab.kernel_distance(a, b, 1), a, b),
            sdnlab.wasserstein(a, b, 1, plan=True),
        )

    agree(card, work, 5e-3)


@pytest.mark.parametrize("name", ENERGIES)
def test_energies_and_their_descent(card, name):
    def work(device):
        energy, start = ENERGIES[name](cloud(15)), cloud().to(device)
        descent = dynamics.Descent(energy, 0.1, torch.Generator(device).manual_seed(1))
        start = start.to(torch.float32)  # noise depends on the dtype
        return (
            energy(start),
            energy.velocity(start, np.array([[0.0, 1]])),
            energy.plan(start) if name == "Sinkhorn" else 0,
            dynamics.rollout(descent, start, 2),
        )

    agree(card, work, 1e-2)


def test_a_flocks_limit(card):
    birds = paper_scene(PAPER_VELOCITIES[0], 8, np.random.default_rng(0))
    step = dynamics.CuckerSmale(coupling=0.7, reach=20)
    agree(card, lambda device: step.limit(birds.to(device)))
    with pytest.raises(dynamics.NoFlockError):
        dynamics.CuckerSmale(exponent=3).limit(Measure([[-9.0, -1], [9, 1]]).to(card.device))


@pytest.mark.parametrize(("name", "recipe"), TASKS)
def test_each_task_trains_as_on_the_cpu_and_its_run_resumes(card, name, recipe, tmp_path):
    def work(device):
        job, run = small_task(name, recipe), tmp_path / device.type
        row = train(job, run, device=str(device))
        assert train(job, run, resume=True, device=str(device)) == row
        return {key: value for key, value in row.items() if key != "seconds"}

    agree(card, work, 2e-2)
