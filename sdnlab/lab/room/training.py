"""Training a classifier on a wall. It goes on in this process, wherever the lecturer's page is."""

import asyncio
import time
from collections.abc import Sequence

from sdnlab.errors import InputError
from sdnlab.lab.concurrency.threads import in_thread
from sdnlab.lab.room.room import Progress, Room
from sdnlab.lab.room.wall import Drawing, as_dataset
from sdnlab.lab.train.jobs import Job
from sdnlab.lab.train.run import Run
from sdnlab.models.checkpoint import to_bytes
from sdnlab.training import Plan

PLAN = Plan("classifier", "small", steps=400)

_REPORT_SECONDS = 0.5


def new_job(drawings: Sequence[Drawing]) -> tuple[Job, int]:
    """Return a job, and the number of students whose drawings are kept to validate it."""
    data = as_dataset(drawings)
    held_out = {drawings[int(name)].student for name in data.validation.names}
    flags = ["--data", "wall.csv", "--group", "student"]
    return Job(PLAN, [data], None, "drawn", flags), len(held_out)


async def train(room: Room) -> None:
    """Train to the end, unless the room is closed. Its last model stays until there is a newer."""
    with room.editing():
        if room.is_training:
            return  # a double tap
        before, room.progress = room.progress, Progress("Starting…", live_at=time.time())
    try:
        job, held_out = await in_thread(new_job, room.wall.drawings)
        (run := Run(lambda: None, lambda: True)).begin(job, paused=False)
    except InputError:
        room.report(before._replace(live_at=0))
        raise
    reported: dict[str, float] | None = None
    while True:
        if room.closed:
            job.end("stopped")
        has_ended, row, file = job.ended, job.rows[-1] if job.rows else None, b""
        if row is not reported and job.latest:
            reported, file = row, to_bytes(job.latest.model)
        share, live_at = job.step / (PLAN.steps or 1), 0 if has_ended else time.time()
        score = (row["validation_accuracy"], held_out) if row else ()
        room.report(Progress(run.headline(), share, run.picture.table, live_at), file, score)
        if has_ended:
            return
        await asyncio.sleep(_REPORT_SECONDS)
