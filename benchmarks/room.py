"""Sixty students in one room, on loopback: scenes, drawings, and one visitor who asks too much."""

import argparse
import asyncio
import io
import json
import time
from collections.abc import Callable, Coroutine
from typing import Any

import numpy as np
import psutil

from benchmarks.classroom import Record, milliseconds, play, stroke
from benchmarks.visitor import Visitor
from sdnlab.io.limits import BROWSER_LIMITS
from tests.browser import READY, serving

ASKED = ("0", "3", "7")
SENT_EACH = 15  # so that all fit on a wall


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


def link_of(page: Visitor) -> str:
    return page.shown[page.find("Browser")[0]]["link"]


async def moved(page: Visitor, query: str) -> Visitor:
    """The same browser, on another page."""
    page.leave()
    await (page := Visitor(page.address, query, page.kept)).join(cached=True)
    return page


async def follow(student: Visitor, sign: str) -> Visitor:
    """Until it shows the scene whose link holds `sign`, on another page if it is told to go."""
    browser = student.shown[student.find("Browser")[0]]
    await until(lambda: "go" in browser or sign in browser["link"])
    return await moved(student, browser["go"]["link"][1:]) if "go" in browser else student


async def send_scene(
    lecturer: Visitor, students: list[Visitor], query: str, sign: str, name: str
) -> Visitor:
    lecturer = await moved(lecturer, query)
    began = time.monotonic()
    await lecturer.press("Send this scene")
    following = asyncio.gather(*(follow(student, sign) for student in students))
    await until(lambda: all(sign in link_of(s) or s.reads("sent a scene") for s in students))
    told = time.monotonic() - began
    students[:] = await following
    took = time.monotonic() - began
    print(f"{name}: all were told in {told:.1f} s, and had it in {took:.1f} s", flush=True)
    assert all(sign in link_of(student) for student in students)
    return lecturer


class Class:
    """Each student draws for 1.5 s in every 2.5, and sends or clears each drawing."""

    def __init__(self, students: list[Visitor]):
        self.students, self.record = students, Record()
        self.sent = [0] * len(students)

    async def _work(self, k: int) -> None:
        student, rng = self.students[k], np.random.default_rng(k)
        await asyncio.sleep(rng.uniform(0, 2.5))
        for turn in range(10**6):
            await stroke(student, "classify", self.record, rng, str(rng.choice(ASKED)))
            sends = self.sent[k] < SENT_EACH and (turn + k) % 3 == 0
            self.sent[k] += sends
            await student.press("Send" if sends else "Clear")

    def begin(self) -> list[asyncio.Task]:
        return [asyncio.create_task(self._work(k)) for k in range(len(self.students))]

    async def timed(self, seconds: float) -> Record:
        self.record = record = Record()
        await asyncio.sleep(seconds)
        self.record = Record()
        return record


# The most that the limits let one page ask for, in each way


async def heavy_training(address: str) -> None:
    sizes = "depth=5&width=128&batch=64&points=1024&steps=5000&radius=1.5"
    await (page := Visitor(address, f"lab=train&data=mnist-sample&block=local&{sizes}")).join()
    try:
        await page.press("Start")
        await asyncio.Event().wait()
    finally:
        await page.press("Stop")


async def heavy_answers(address: str) -> None:
    """A full cloud with a far stray, coloured by effect, and a slider that never stops."""
    await (page := Visitor(address, "lab=classify&model=shapes&effect=1")).join()
    np.save(
        file := io.BytesIO(), np.vstack([np.random.default_rng(0).random((2047, 3)), [1e3] * 3])
    )
    await page.drop("stray.npy", file.getvalue())
    for turn in range(10**6):
        await page.fill("Rotate", turn % 180)
        await asyncio.sleep(0.05)


async def heavy_files(address: str) -> None:
    """The largest table, again and again."""
    await (page := Visitor(address, "lab=classify&model=shapes")).join()
    rows = np.random.default_rng(0).random((10_000, 3))
    np.savetxt(block := io.BytesIO(), rows, "%.8f", ",")
    copies = min(BROWSER_LIMITS.file_bytes // block.tell(), BROWSER_LIMITS.points // len(rows))
    content = block.getvalue() * copies
    for turn in range(10**6):
        await page.drop(f"large {turn}.csv", content)


async def heavy_flock(address: str) -> None:
    await (page := Visitor(address, "lab=flock&birds=1500&coupling=0.01")).join()
    while True:
        await play(page, Record())


HEAVY: dict[str, Callable[[str], Coroutine[Any, Any, None]]] = {
    "training": heavy_training,
    "answers": heavy_answers,
    "files": heavy_files,
    "flock": heavy_flock,
}


async def room(
    address: str, size: int, seconds: float, heavy: list[str], pid: int, with_scenes: bool = True
) -> None:
    server, peak = psutil.Process(pid), 0

    async def watch_memory() -> None:
        nonlocal peak
        while True:
            peak = max(peak, server.memory_info().rss)
            await asyncio.sleep(0.05)

    watching = asyncio.create_task(watch_memory())
    await (lecturer := Visitor(address, "lab=wall")).join()
    await lecturer.press("Open a room")
    await until(lambda: "room" in lecturer.kept)
    code, began = json.loads(lecturer.kept["room"])["code"], time.monotonic()
    students = [Visitor(address, f"room={code}") for _ in range(size)]
    await asyncio.gather(*(student.join() for student in students))
    print(f"all {size} had joined after {time.monotonic() - began:.1f} s", flush=True)

    scenes = [
        ("lab=classify&example=7&thin=0.3", "thin=0.3", "a scene in their lab"),
        ("lab=flock&preset=head-on", "head-on", "a scene in Flock"),
        ("lab=flock&preset=paper-2", "paper-2", "another scene in Flock"),
        ("lab=classify&example=8", "example=8", "a scene back in Classify"),
    ]
    for query, sign, name in scenes if with_scenes else ():
        lecturer = await send_scene(lecturer, students, query, sign, name)

    lecturer = await moved(lecturer, "lab=wall")
    await lecturer.fill("What should they draw?", ", ".join(ASKED))
    await asyncio.sleep(1)
    await lecturer.press("Ask")
    await until(lambda: all(student.reads("Draw:") for student in students))
    tasks = (drawing := Class(students)).begin()
    await asyncio.sleep(3)
    used = sum(server.cpu_times()[:2])
    usual = await drawing.timed(seconds)
    print("an answer:", milliseconds(usual.answers["classify"]))
    print("  from a stroke's end:", milliseconds(usual.lifts))
    print(f"  the server took {(sum(server.cpu_times()[:2]) - used) / seconds:.0%} of a core")
    for name in heavy:
        other = asyncio.create_task(HEAVY[name](address))
        await asyncio.sleep(3)
        beside = await drawing.timed(seconds / 2)
        assert not other.done(), other.result()
        other.cancel()
        times = beside.answers["classify"]
        ratio = np.median(times) / np.median(usual.answers["classify"])
        print(f"beside heavy {name}: {milliseconds(times)}; {ratio:.2f} times", flush=True)
        await asyncio.sleep(3)
    for task in tasks:
        assert not task.done(), task.result()
        task.cancel()
    await asyncio.sleep(4)
    on_wall = len(json.loads(lecturer.kept["room"])["sent"])
    print(f"{sum(drawing.sent)} drawings were sent, and the lecturer's browser holds {on_wall}")
    print(f"the server's memory peaked at {peak / 1e6:,.0f} MB")
    watching.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=60)
    parser.add_argument("--seconds", type=float, default=40, help="that they draw undisturbed")
    parser.add_argument("--heavy", nargs="*", choices=list(HEAVY), default=list(HEAVY))
    args = parser.parse_args()
    with serving(until=READY) as address:
        (server,) = psutil.Process().children()
        asyncio.run(room(address, args.students, args.seconds, args.heavy, server.pid))


if __name__ == "__main__":
    main()
