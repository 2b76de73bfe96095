"""A training step can be captured, a replay is an eager step, and a failed graph loses nothing.

Each test runs on a real CUDA card if there is one, and otherwise on the stand-in.
"""

import signal
import warnings

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputError, InputWarning, Measure
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.snapshots import Snapshots
from sdnlab.errors import collected
from sdnlab.kernels.gpu import graphs
from sdnlab.models import encoder
from sdnlab.training import Plan, train
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.trainer import MOST_UNREAD, Trainer
from tests.stand_in import stand_in
from tests.steps import EXACT_PLAN, TASKS, failing_at, losses_of, small_task

STEPS = 5


@pytest.fixture
def device():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "a CUDA graph|the Triton kernel")
        if torch.cuda.is_available():
            yield torch.device("cuda")
            return
        with stand_in("cuda", graphs=True) as card:
            yield card.device


def is_capturing():
    return graphs._capturing.get() is not None


def trained(task, device, *, graphed=True):
    trainer = Trainer(task, ProcessGroup(device))
    trainer.graphs.enabled &= graphed
    while not trainer.done:
        trainer.advance()
    return trainer


def outcome(trainer):
    return trainer.pop_losses(), {name: t.cpu() for name, t in trainer.state().items()}


def assert_as_eager(trainer, task):
    eager = trained(task, trainer.processes.device, graphed=False)
    assert_close(outcome(trainer), outcome(eager), atol=0, rtol=0)


def unequal_clouds(most=40):
    rng = np.random.default_rng(1)
    clouds = [Measure(rng.normal(k % 2, 1, (rng.integers(2, most), 3))) for k in range(20)]
    packed = Clouds.pack(clouds, np.arange(20) % 2)
    return Dataset("own", ("a", "b"), packed, packed)


@pytest.mark.parametrize(("name", "recipe"), TASKS)
def test_replayed_steps_give_the_bits_of_eager_ones(device, name, recipe):
    trainer = trained(small_task(name, recipe, STEPS), device)
    assert trainer.graphs.replays == 2 * (STEPS - 2), "one graph for the gradient, one to update"
    assert_as_eager(trainer, small_task(name, recipe, STEPS))


@pytest.mark.parametrize(("name", "recipe"), TASKS)
def test_a_step_makes_the_same_operations_and_waits_only_for_an_exact_plan(name, recipe):
    with stand_in("cuda") as card:
        trainer, seen = Trainer(small_task(name, recipe, STEPS), ProcessGroup(card.device)), []
        for _ in range(STEPS - 1):
            card.reset()
            trainer.advance()
            seen.append(card.used.copy())
            places = {place.partition(":")[0] for place in card.waits + card.stalls}
            assert places == ({"transport/exact.py"} if (name, recipe) in EXACT_PLAN else set())
    assert seen[1] == seen[2] == seen[3]


@pytest.mark.parametrize(("recipe", "most"), [("general", 186), ("small", 187), ("digits", 314)])
def test_a_classifiers_step_takes_few_operations(recipe, most):
    with stand_in("cuda") as card:
        trainer = Trainer(small_task("classifier", recipe, STEPS), ProcessGroup(card.device))
        for _ in range(2):
            card.reset()
            trainer.advance()
    assert card.operations <= most


@pytest.mark.parametrize("recipe", ["general", "committee", "small", "pointnet-digits"])
def test_clouds_of_unequal_sizes_share_one_graph_and_padding_changes_no_loss(device, recipe):
    task = Plan("classifier", recipe, steps=8, batch=2).make(unequal_clouds())
    task.model.eval()
    for step in range(4):
        assert_close(losses_of(task, step, pad=True), losses_of(task, step), atol=1e-4, rtol=1e-4)
    assert trained(task, device).graphs.replays == 2 * 6


def test_uneven_snapshots_share_one_graph_and_padding_changes_no_loss(device):
    clouds = tuple(Measure(torch.randn(n, 2) + n / 20) for n in (9, 30, 14, 21))
    task = Plan("flow", steps=STEPS, batch=1).make(Snapshots((0, 1, 1.5, 4), clouds))
    for step in range(3):
        assert_close(losses_of(task, step, pad=True), losses_of(task, step), atol=1e-3, rtol=1e-3)
    assert trained(task, device).graphs.replays == 2 * (STEPS - 2)


def test_clouds_too_large_for_a_graph_train_eagerly_without_a_warning(device, monkeypatch):
    monkeypatch.setattr(encoder, "MAX_ATOMS", 20)
    trainer = trained(small_task("classifier", "small", 3), device)
    assert (trainer.graphs.replays, len(trainer.pop_losses())) == (0, 3)


def raising(losses):
    if is_capturing():
        raise torch.OutOfMemoryError("CUDA out of memory")
    return losses


SLIPS = {
    "raises": (raising, "out of memory"),
    "waits": (lambda losses: losses + 0 * losses.sum().item(), "captur"),
    "uploads": (lambda losses: losses * torch.ones(1).to(losses.device), "captur"),
    "is wrong": (lambda losses: losses * (1.1 if is_capturing() else 1), "results differ"),
}


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("recipe", ["committee", "authors-digits"])
def test_after_a_failed_or_a_wrong_graph_the_run_ends_as_an_eager_one(device, recipe, slip):
    """These recipes have dropout, and the second keeps running statistics."""
    task, (change, cause) = small_task("classifier", recipe, STEPS), SLIPS[slip]
    usual, task.losses = task.losses, lambda batch: change(usual(batch))
    with pytest.warns(InputWarning, match=f"CUDA graph cannot be used.*{cause}") as caught:
        trainer = trained(task, device)
    assert (len(caught), trainer.graphs.replays) == (1, 0)
    assert_as_eager(trainer, small_task("classifier", recipe, STEPS))
    assert trained(small_task("classifier", recipe, STEPS), device).graphs.replays


def test_a_number_that_a_graph_would_freeze_is_found(device):
    def drifting():
        task = small_task("classifier", "general", STEPS)
        make_batch, losses, steps = task.make_batch, task.losses, []
        task.make_batch = lambda draw: steps.append(draw.step) or make_batch(draw)
        task.losses = lambda batch: losses(batch) * len(steps)
        return task

    with pytest.warns(InputWarning, match="results differ"):
        assert_as_eager(trained(drifting(), device), drifting())


def test_a_wrong_update_is_undone(device, monkeypatch):
    def doubled(self):
        self._rate *= 2 if is_capturing() else 1
        update(self)

    update = Trainer._update
    monkeypatch.setattr(Trainer, "_update", doubled)
    with collected() as said:
        trainer = trained(small_task("classifier", "general", STEPS), device)
    assert ["results differ" in message for message in said] == [True]
    assert_as_eager(trainer, small_task("classifier", "general", STEPS))


def test_divergence_in_a_graph_names_its_step_and_changes_no_weight(device):
    task = failing_at(small_task("classifier", "general", 999), 4, lambda: torch.inf)
    trainer = Trainer(task, ProcessGroup(device))
    for _ in range(4):
        trainer.advance()
    before = [p.detach().clone() for p in trainer.model.parameters()]
    with pytest.raises(InputError, match="diverged at step 5,"):
        for _ in range(MOST_UNREAD):
            trainer.advance()
    assert_close(
        [p.detach().cpu() for p in trainer.model.parameters()],
        [p.cpu() for p in before],
        atol=0,
        rtol=0,
    )


def test_a_graph_follows_a_changed_rate(device):
    def task(*changes):
        return Plan("classifier", steps=6, batch=2, rate_from=changes).make(unequal_clouds())

    trainer = Trainer(task(), ProcessGroup(device))
    while not trainer.done:
        if trainer.step == 3:
            trainer.task.schedule = task((3, 0.05)).schedule
        trainer.advance()
    assert_as_eager(trainer, task((3, 0.05)))


@pytest.mark.parametrize(
    ("name", "recipe"), [("classifier", "committee"), ("classifier", "digits"), ("gan", "general")]
)
def test_a_run_that_is_interrupted_in_a_graph_resumes_to_the_same_bits(
    device, name, recipe, tmp_path
):
    def press():
        signal.raise_signal(signal.SIGINT)
        return 1

    with pytest.raises(KeyboardInterrupt, match="saved at step 4"):
        train(failing_at(small_task(name, recipe, 7), 3, press), tmp_path, device=str(device))
    train(resumed := small_task(name, recipe, 7), tmp_path, resume=True, device=str(device))
    whole = trained(small_task(name, recipe, 7), device).model
    assert_close(resumed.model.cpu().state_dict(), whole.cpu().state_dict(), atol=0, rtol=0)
