"""Thirty visitors on loopback, five in each lab: joining together, all at work, and 200 visits."""

import argparse
import asyncio
import time
from collections import defaultdict

import numpy as np
import psutil

from benchmarks.visitor import Visitor
from sdnlab.lab.components.player import RATE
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
REPORT_SECONDS = (0.25, 1.5)  # as in player.js
STROKE_SECONDS, REST_SECONDS = 1.5, 1.0


class Record:
    def __init__(self) -> None:
        self.answers: dict[str, list[float]] = defaultdict(list)
        self.lifts: list[float] = []
        """From the end of each stroke to its answer."""
        self.starts: list[float] = []
        self.stalled = self.played = 0.0


async def stroke(
    visitor: Visitor, lab: str, record: Record, rng: np.random.Generator, digit: str = ""
) -> None:
    """As stage.js sends it: one message in flight, with the moves since the last; then the lift."""
    stage = next(key for key in visitor.find("Stage") if visitor.shown[key]["drags"])
    corners = DRAWINGS[digit or rng.choice(list(DRAWINGS))][0] - 0.5
    along = np.linspace(0, len(corners) - 1, 90)
    path = np.stack([np.interp(along, range(len(corners)), c) for c in corners.T], 1)
    size = 2 * min(visitor.shown[stage]["view"][2:])
    places = (size * (path + rng.normal(0, 0.004, path.shape))).tolist()
    kinds = ["down", *["move"] * (len(places) - 2), "up"]
    gestures = [[kind, *place, 17, size / 400] for kind, place in zip(kinds, places, strict=True)]
    sent, began = 0, time.monotonic()

    async def report(due: int) -> float:
        nonlocal sent
        asked, first, sent = time.monotonic(), sent, due
        visitor.rest = await visitor.ask(stage, "gestures", gestures=gestures[first:due])
        record.answers[lab].append(took := time.monotonic() - asked)
        return took

    async def move() -> None:
        await asyncio.sleep(visitor.rest if visitor.shown[stage]["pen"] else 0)
        while (due := 1 + int((time.monotonic() - began) / STROKE_SECONDS * 89)) < len(gestures):
            took = await report(max(sent + 1, due)) if sent < len(gestures) - 1 else 0
            await asyncio.sleep(max(visitor.rest, 1 / 60 - took))  # or the pointer's next event

    moving = asyncio.create_task(move())
    try:
        await asyncio.sleep(STROKE_SECONDS)
        await report(len(gestures))
        record.lifts.append(time.monotonic() - began - STROKE_SECONDS)
    finally:
        moving.cancel()
    await asyncio.sleep(REST_SECONDS * rng.uniform(0.5, 1.5))


async def draw(visitor: Visitor, lab: str, record: Record, rng: np.random.Generator) -> None:
    await stroke(visitor, lab, record, rng)
    await visitor.press("Clear")


async def play(visitor: Visitor, record: Record) -> None:
    """A preset from start to end. The server keeps its frames, so only the first play waits."""
    (player,) = visitor.find("Player")
    shown, position, pressed = visitor.shown[player], 0.0, time.monotonic()

    async def report(playing: bool) -> None:
        values = {"speed": 1, "recording": False, "ran_out": not playing, "playing": playing}
        await visitor.ask(player, "report", order=shown["order"], position=int(position), **values)

    def last() -> int:
        return shown["first"] + len(shown["frames"]) - 1

    await report(True)
    while last() < 1:
        await asyncio.sleep(0.01)
    record.starts.append((before := time.monotonic()) - pressed)
    while position < last() or not any(frame.get("end") is not None for frame in shown["frames"]):
        await report(True)
        lag = time.monotonic() - before
        await asyncio.sleep(np.clip(10 * lag, *REPORT_SECONDS) - lag)
        gone, before = time.monotonic() - before, time.monotonic()
        moved = min(gone * RATE, last() - position)
        ended = any(frame.get("end") is not None for frame in shown["frames"])
        record.played += moved / RATE
        record.stalled += 0 if ended else gone - moved / RATE
        position += moved
    await report(False)
    await asyncio.sleep(REST_SECONDS)


async def train(visitor: Visitor, record: Record, rng: np.random.Generator) -> None:
    """Start, and try the model until it is done."""
    visitor.texts.clear()
    await visitor.press("Start")
    try:
        while not any("Done" in text for text in visitor.texts.values()):
            await draw(visitor, "train", record, rng)
    finally:
        await visitor.press("Stop")


async def work(visitor: Visitor, record: Record, seed: int) -> None:
    lab, rng = visitor.query[4:].partition("&")[0], np.random.default_rng(seed)
    await asyncio.sleep(rng.uniform(0, 2))
    while True:
        if lab in ("flock", "flow"):
            await play(visitor, record)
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
    print("  from a stroke's end:", milliseconds(record.lifts))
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
    parser.add_argument("--only", choices=["thirty", "memory", "training"])
    parser.add_argument("--cold", action="store_true", help="join before the presets are ready")
    args = parser.parse_args()
    began = time.monotonic()
    with serving(until="" if args.cold else READY) as address:
        print(f"the server had {time.monotonic() - began:.0f} s to get ready")
        if args.only != "training":
            asyncio.run(classroom(address, args.seconds, memory=args.only != "thirty"))
        if args.only in (None, "training"):
            asyncio.run(beside_training(address))


if __name__ == "__main__":
    main()
