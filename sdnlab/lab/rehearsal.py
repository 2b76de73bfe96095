"""Plays each preset once, with the requests that its page would make, to fill the shared caches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sdnlab import kernels
from sdnlab.lab import flock_scenes, flow_settings
from sdnlab.lab.flock import GLANCED_BIRDS, FlockLab
from sdnlab.lab.flow import FlowLab

GLANCE = 15
"""In play, `static/player.js` measures one frame in this many."""


def presets() -> Iterator[None]:
    kernels.backend.loops()  # waits for them: the torch path would round another way
    for preset in flow_settings.PRESETS:
        yield from _play(FlowLab(), preset)
    for preset in flock_scenes.PRESETS:
        yield from _play(FlockLab(), preset)


def _play(lab: Any, preset: str) -> Iterator[None]:
    state, is_flow = lab.settings.from_link({"preset": preset})[0], isinstance(lab, FlowLab)
    measure = lab.distances if is_flow else partial(lab.score, most=GLANCED_BIRDS)
    batch, count = lab.scene(state), 0
    while True:
        for frame in batch["frames"]:
            asked = {"step": frame["step"], "points": frame["points"], "tags": batch["tags"]}
            if count % GLANCE == 0:
                measure(state, **asked)
            count += 1
        if batch.get("end"):
            return
        yield
        batch = lab.frames(state, **asked, **({"time": frame["time"]} if is_flow else {}))
