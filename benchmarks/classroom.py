"""Thirty visitors on loopback, five in each lab: joining together, all at work, and 200 visits."""

import argparse
import asyncio
import time
from collections import defaultdict
from typing import Any

import numpy as np
import psutil

from benchmarks.visitor import Visitor
from sdnlab.lab import strokes
from sdnlab.lab.flock import GLANCED_BIRDS
from sdnlab.lab.rehearsal import GLANCE
from tests.browser import READY, serving
from tests.drawings import DRAWINGS

LINKS = [
    *(["lab=classify"] * 5),
    *(f"lab=flock&preset={p}" for p in ("paper-1", "paper-1", "paper-2", "paper-3", "head-on")),
    *(f"lab=flow&preset={p}" for p in ("morph", "ring", "disk", "double-well", "distances")),
    *(["lab=manifold"] * 5),
    *(["lab=train"] * 5),
    *(
        f"lab=theory&topic={t}"
        for t in ("inside", "inside", "measures", "universality", "robustness")
    ),
]
DRAWING_ACTIONS = {
    "classify": "answer",
    "manifold": "decode",
    "theory": "experiment",
    "train": "attempt",
}

RATE, AHEAD = 30, 45  # as in apps/static/player.js
STROKE_SECONDS, REST_SECONDS = 1.5, 1.0


class Record:
    def __init__(self) -> None:
        self.answers: dict[str, list[float]] = defaultdict(list)
        self.starts: list[float] = []
        self.stalled = self.played = 0.0


async def draw(
    visitor: Visitor, lab: str, record: Record, rng: np.random.Generator, **more: Any
) -> None:
    """A stroke and a rest. The page keeps one request in flight, and sends the newest state."""
    corners = DRAWINGS[rng.choice(list(DRAWINGS))][0] - 0.5
    along = np.linspace(0, len(corners) - 1, 90)
    path = np.stack([np.interp(along, range(len(corners)), c) for c in corners.T], 1)
    path, began = path + rng.normal(0, 0.004, path.shape), time.monotonic()
    while (share := (time.monotonic() - began) / STROKE_SECONDS) < 1:
        drawn = path[: 2 + int(share * len(path))]
        if lab == "manifold":
            visitor.state |= dict(zip("xy", (4 * drawn[-1]).tolist(), strict=True))
        else:
            visitor.state["drawing"] = strokes.encode([drawn])
        asked = time.monotonic()
        await visitor.ask(DRAWING_ACTIONS[lab], **more)
        record.answers[lab].append(time.monotonic() - asked)
        await asyncio.sleep(asked + 1 / 60 - time.monotonic())  # the pointer's next event
    if lab == "theory":
        await visitor.ask("curve")
    await asyncio.sleep(REST_SECONDS * rng.uniform(0.5, 1.5))


async def play(visitor: Visitor, lab: str, record: Record) -> None:
    """A preset from start to end, with the distances that the page measures on the way."""
    batch, pressed = visitor.start["scene"], time.monotonic()
    frames, due, measuring = list(batch["frames"]), None, None  # when the last frame will be shown

    def request(frame: dict) -> dict:
        return {"step": frame["step"], "points": frame["points"], "tags": batch["tags"]}

    while not batch.get("end"):
        more = {"time": frames[-1]["time"], "painted": ""} if lab == "flow" else {}
        batch = await visitor.ask("frames", **request(frames[-1]), **more)
        now, seconds = time.monotonic(), len(batch["frames"]) / RATE
        if due is None:
            record.starts.append(now - pressed)
        else:
            record.stalled += max(0, now - due)
        record.played += seconds
        due, frames = max(due or now, now) + seconds, frames + batch["frames"]
        shown = frames[max(0, len(frames) - 1 - round((due - now) * RATE)) // GLANCE * GLANCE]
        if measuring is None or measuring.done():
            how = (
                {"action": "score", "most": GLANCED_BIRDS}
                if lab == "flock"
                else {"action": "distances"}
            )
            measuring = asyncio.ensure_future(visitor.ask(**how, **request(shown)))
        await asyncio.sleep(due - now - AHEAD / RATE)
    await asyncio.sleep((due or 0) - time.monotonic() + REST_SECONDS)


async def train(visitor: Visitor, record: Record, rng: np.random.Generator) -> None:
    """Start, look on as the page does, and try the model once there is one."""
    key, rows, trying = await visitor.ask("start"), 0, None
    try:
        while (status := await visitor.ask("watch", key=key, rows=rows))["phase"] != "done":
            rows += len(status["rows"])
            if rows and (trying is None or trying.done()):
                trying = asyncio.ensure_future(draw(visitor, "train", record, rng, key=key))
            await asyncio.sleep(0.35)
    finally:
        if trying:
            trying.cancel()
        await visitor.ask("watch", key=key, order="stop")


async def work(visitor: Visitor, record: Record, seed: int) -> None:
    lab, rng = visitor.query[4:].partition("&")[0], np.random.default_rng(seed)
    await asyncio.sleep(rng.uniform(0, 2))
    while True:
        if lab in ("flock", "flow"):
            await play(visitor, lab, record)
        else:
            await (
                train(visitor, record, rng) if lab == "train" else draw(visitor, lab, record, rng)
            )


async def visit(
    address: str, links: list[str], seconds: float, seed: int
) -> tuple[float, int, Record]:
    """The time until all had a working page, the most bytes that one fetched, and their record."""
    visitors, began, record = [Visitor(address, link) for link in links], time.monotonic(), Record()
    await asyncio.gather(*(visitor.join() for visitor in visitors))
    joined = time.monotonic() - began
    tasks = [asyncio.ensure_future(work(v, record, seed + k)) for k, v in enumerate(visitors)]
    failed, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in failed:
        task.result()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    for visitor in visitors:
        visitor.leave()
    return joined, max(visitor.bytes for visitor in visitors), record


def milliseconds(times: list[float]) -> str:
    median, high = 1e3 * np.percentile(times, [50, 95])
    return f"median {median:.0f} ms, 95th percentile {high:.0f} ms, of {len(times):,}"


async def classroom(address: str, seconds: float, memory: bool) -> None:
    (server,) = psutil.Process().children()
    joined, size, record = await visit(address, LINKS, seconds, 0)
    print(f"all {len(LINKS)} had a working page after {joined:.1f} s; one took {size / 1e6:.1f} MB")
    print("drawing:", milliseconds([t for times in record.answers.values() for t in times]))
    for lab, times in record.answers.items():
        print(f"  {lab}: {milliseconds(times)}")
    print(f"presets: stalled {record.stalled:.1f} s in {record.played:.0f} s of play;", end=" ")
    print(f"began within {max(record.starts):.2f} s", flush=True)
    if not memory:
        return
    await asyncio.sleep(35)  # until the server has let their sessions go
    first = server.memory_info().rss
    for visits in range(len(LINKS), 200, len(LINKS)):
        await visit(address, LINKS, 10, visits)
    await asyncio.sleep(35)
    last = server.memory_info().rss
    print(f"memory after 30 and 210 visits: {first / 1e6:.0f} and {last / 1e6:.0f} MB")


async def beside_training(address: str) -> None:
    """One visitor's drawing, alone and while another trains, in turns."""
    times: dict[bool, list[float]] = {False: [], True: []}
    for turn in range(6):
        links = ["lab=classify"] + ["lab=train&steps=5000"] * (turn % 2)
        times[len(links) > 1] += (await visit(address, links, 10, turn))[2].answers["classify"]
    print("drawing alone:", milliseconds(times[False]))
    print("beside training:", milliseconds(times[True]))
    print(f"ratio of the medians: {np.median(times[True]) / np.median(times[False]):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="that the thirty work")
    parser.add_argument("--only", choices=["thirty", "training"])
    parser.add_argument("--cold", action="store_true", help="join before the presets are ready")
    args = parser.parse_args()
    began = time.monotonic()
    with serving(until="" if args.cold else READY) as address:
        print(f"the server had {time.monotonic() - began:.0f} s to get ready")
        if args.only != "training":
            asyncio.run(classroom(address, args.seconds, memory=not args.only))
        if args.only != "thirty":
            asyncio.run(beside_training(address))


if __name__ == "__main__":
    main()
