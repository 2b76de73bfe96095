"""A task is one module and one line in `TASKS`. This file's first half is such a module."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields

import pytest
import torch

import sdnlab
from sdnlab.cli import main
from sdnlab.data.clouds import Dataset
from sdnlab.lab import TrainLab
from sdnlab.models import Scaling
from sdnlab.models.checkpoint import KINDS
from sdnlab.models.fitted import Fitted
from sdnlab.training.batches import Atoms, epoch_batch
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import EvaluationOptions, LabOptions, LabScore, TaskSpec
from sdnlab.training.task import Schedule, Task, make_identity
from sdnlab.training.tasks import TASKS
from tests.browser import eventually


class Centre(Fitted):
    """One point, which is to lie near all atoms."""

    def __init__(self, dimension):
        super().__init__(dimension, Scaling())
        self.point = torch.nn.Parameter(torch.full((dimension,), 5.0))

    def forward(self, clouds):
        return (clouds.weights * (clouds.points - self.point).square().sum(-1)).sum(-1)

    def config(self):
        return {"dimension": self.dimension}

    @classmethod
    def from_config(cls, config):
        return cls(config["dimension"])


@dataclass(frozen=True)
class CentreRecipe:
    schedule: Schedule
    batch: int = 8
    points: int = 16


RECIPES = {"general": CentreRecipe(Schedule(40, learning_rate=0.5, validations=1))}


class CentreTask(Task):
    def __init__(self, recipe, data, model):
        self.recipe, self.schedule, self.batch = recipe, recipe.schedule, recipe.batch
        self.data, self.model = data, model

    def make_batch(self, draw):
        chosen = epoch_batch(len(self.data.train), self.batch, self.schedule.seed, draw.step)
        return Atoms.of(self.data.train.sample(chosen, self.recipe.points, draw.rng)[draw.share])

    def losses(self, batch):
        return self.model(batch.measure)

    def validate(self):
        return {"validation_error": mean_error(self.model, self.data.validation)}

    def identity(self):
        return make_identity(self.recipe, self.model, self.data.train.points)


class CentreSpec(TaskSpec[Centre, CentreRecipe, Sequence[Dataset]]):
    model = Centre
    takes = "clouds"
    recipes = RECIPES
    noun = "a centre"
    lab = LabOptions("Centre", ("toy",), LabScore("validation_error", "Error"), "Its point")

    def apply_settings(self, recipe, settings):
        return override(recipe, points=settings.points)

    def build_task(self, recipe, data, start, settings):
        return CentreTask(recipe, self.single_dataset(data), self.build_model(recipe, data, start))

    def build_model(self, recipe, data, start):
        return start or Centre(data[0].train.dimension)

    def evaluate(self, model, data, options):
        return {"split": options.split, "error": mean_error(model, data[0].split(options.split))}


@torch.no_grad()
def mean_error(model, clouds):
    errors = [model(batch.to(model.point.device)) for _, batch in clouds.batches()]
    return torch.cat(errors).mean().item()


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setitem(TASKS, "centre", CentreSpec())
    monkeypatch.setitem(KINDS, "centre", Centre)
    return tmp_path / "run"


def test_a_new_task_trains_resumes_and_is_evaluated_by_the_command(run, command, capsys):
    train = "train", "centre", "--data", "toy", "--points", 8, "--out", run
    status, (first,) = command(*train, "--steps", 2)
    assert status == 0 and json.loads((run / "config.json").read_text())["settings"]["points"] == 8
    status, (last,) = command(*train, "--resume")
    assert last["step"] == 40 and last["validation_error"] < first["validation_error"] / 4
    assert isinstance(sdnlab.load(run), Centre)

    evaluate = "evaluate", str(run), "--data", "toy", "--split", "validation"
    status, (scores,) = command(*evaluate)
    assert status == 0 and scores["error"] == pytest.approx(last["validation_error"])
    assert main(evaluate) == 0
    assert capsys.readouterr().out.split()[:3] == ["split", "validation", "error"]


@pytest.mark.parametrize("report", [None, {"spread": 1.0}])
def test_a_new_task_trains_in_the_train_lab(report, run, monkeypatch):
    # The lab's menu is made from `TASKS` on import, which was before the task was listed.
    monkeypatch.setattr(TrainLab.param.task, "objects", list(TASKS))
    monkeypatch.setattr(CentreTask, "report", lambda _: report)
    lab = TrainLab(task="centre", steps=50, rate=0.5)
    lab.train()
    eventually(lambda: lab._run.job.ended, 120)
    lab._tick()
    assert (lab._run.headline().strip(), lab.notices.texts) == ("Done.", {})
    assert lab._run.picture.caption == "This task has no picture"
    assert isinstance(lab.result, Centre) and lab.result.point.abs().max() < 1


def test_a_new_task_refuses_the_flags_that_it_does_not_use(run, command):
    train = "train", "centre", "--data", "toy", "--steps", 1, "--out", run
    assert command(*train, "--latent", 3)[1] == [
        {"error": "the centre task has no setting --latent"}
    ]
    assert command(*train)[0] == 0
    refusal = command("evaluate", run, "--data", "toy", "--turned")[1]
    assert refusal == [{"error": "--turned does not go with a centre"}]


@pytest.mark.parametrize("name", TASKS)
def test_a_spec_names_only_what_exists(name):
    spec = TASKS[name]
    assert "general" in spec.recipes and spec.model in KINDS.values()
    assert {*spec.uses} <= {field.name for field in fields(Settings)}
    assert {*spec.evaluation_uses} <= {*EvaluationOptions._fields}
