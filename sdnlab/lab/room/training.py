"""The job that trains a classifier on a wall."""

from collections.abc import Sequence

from sdnlab.lab.room.wall import Drawing, as_dataset
from sdnlab.lab.train.jobs import Job
from sdnlab.training import Plan

PLAN = Plan("classifier", "small", steps=400)


def new_job(drawings: Sequence[Drawing]) -> tuple[Job, int]:
    """Return a job, and the number of students whose drawings are kept to validate it."""
    data = as_dataset(drawings)
    held_out = {drawings[int(name)].student for name in data.validation.names}
    flags = ["--data", "wall.csv", "--group", "student"]
    return Job(PLAN, [data], None, "drawn", flags), len(held_out)
