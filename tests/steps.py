"""Small tasks of every kind, and ways to look at their steps."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import torch

import sdnlab
from sdnlab.data import open_dataset
from sdnlab.data.builtin import school
from sdnlab.data.snapshots import simulated
from sdnlab.devices import sent_all
from sdnlab.training import Plan
from sdnlab.training.task import Draw
from tests.browser import ROOT

TASKS = [
    ("classifier", "general"),
    ("classifier", "digits"),
    ("classifier", "shapes"),
    ("classifier", "paper-digits"),
    ("classifier", "authors-digits"),
    ("classifier", "shapes-any-pose"),
    ("classifier", "committee"),
    ("regressor", "general"),
    ("regressor", "committee"),
    ("predictor", "general"),
    ("vae", "general"),
    ("vae", "digits-sinkhorn"),
    ("vae", "digits-sharp"),
    ("gan", "general"),
    ("flock", "general"),
    ("flock", "sinkhorn"),
    ("flow", "general"),
    ("motion", "general"),
]
EXACT_PLAN = {("vae", "general"), ("vae", "digits-sharp"), ("gan", "general")}


def small_task(name, recipe, steps=2):
    return copy.deepcopy(_small_task(name, recipe, steps))


@cache
def _small_task(name, recipe, steps):
    if name == "motion":
        return Plan(name, steps=steps, batch=2, horizon=2, walls=True).make(school.simulated(5, 14))
    data, start = simulated() if name == "flow" else None, None
    if name not in ("flock", "flow"):
        toy = {"regressor": "toy-numbers", "predictor": "toy-pairs"}.get(name, "toy")
        data = open_dataset("mnist-sample" if "digits" in recipe else toy)
        held = data.validation.select(slice(None, None, len(data.validation) // 4))
        data = replace(
            data, train=data.train.select(slice(12 + 6 * (name == "vae"))), validation=held
        )
    if recipe == "digits-sharp":
        start = sdnlab.load(ROOT / "tests/fixtures/vae-format-1.safetensors")
    settings = {"size": "atoms"} if name == "regressor" else {}
    settings |= {"any_pose": 2} if "any-pose" in recipe else {}
    made = Plan(name, recipe, steps=steps, batch=2, points=24, **settings).make(data, start)
    if name == "flock":
        made.validation = type(made.validation)(*(rows[:2] for rows in made.validation))
    return made


def losses_of(task, step=0, share=slice(None), pad=False):
    batch = task.make_batch(Draw(step, np.random.default_rng(0), share, pad))
    return task.losses(sent_all(batch, torch.float32))


def failing_at(task, step, fault):
    """Calls `fault` as that step's batch is made, and multiplies its losses by the result."""
    make_batch, losses = task.make_batch, task.losses

    def with_factor(draw):
        return make_batch(draw), torch.tensor(float(fault() if draw.step == step else 1))

    task.make_batch, task.losses = with_factor, lambda batch: losses(batch[0]) * batch[1]
    return task
