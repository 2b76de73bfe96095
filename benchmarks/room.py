"""A hundred students in one room, on loopback: joining, scenes, drawing, and a killed server.

With `--against CHECKOUT`, that release first serves a class of sixty, of whom thirty join together.
"""

import argparse
import asyncio
import io
import json
import re
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.classroom import Record, milliseconds, play, stroke
from benchmarks.phone import Phone
from benchmarks.visitor import Visitor
from sdnlab.cli.serve import classroom_processes
from sdnlab.io.limits import BROWSER_LIMITS
from tests.browser import READY, ROOT, kill, serving

SERVE = [sys.executable, "-m", "sdnlab", "serve"]
ASKED = ("0", "3", "7")
SENT_EACH = 9  # so that all fit on a wall
SCENES = {  # by name, the link, the part of it that tells it, and one of its sliders
    "in their lab": ("lab=classify&example=7&thin=0.3", "thin=0.3", "Thin"),
    "in Flock": ("lab=flock&preset=head-on", "head-on", "Coupling"),
    "back in Classify": ("lab=classify&example=8", "example=8", "Thin"),
}


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(180):
        while not condition():
            await asyncio.sleep(0.02)


async def timed(*work: Awaitable) -> float:
    began = time.monotonic()
    await asyncio.gather(*work)
    return time.monotonic() - began


class Server:
    """The processes of a server. Their memory counts what they share only once."""

    def __init__(self, address: str):
        self.address, port = address, address.rpartition(":")[2]
        self.first = next(p for p in psutil.Process().children() if port in p.cmdline())
        self.peak = 0

    def processes(self) -> list[psutil.Process]:
        return self.first.children() or [self.first]

    def seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self.processes())

    def weigh(self) -> None:
        """Note the memory, but not during a timing: reading it holds the server up."""
        each = [p.memory_full_info() for p in (self.first, *self.first.children())]
        self.peak = max(self.peak, sum(getattr(info, "pss", info.rss) for info in each))

    @contextmanager
    def charged(self, count: Callable[[], int], noun: str) -> Iterator[None]:
        before = self.seconds()
        yield
        print(f"  the server's CPU time: {1e3 * (self.seconds() - before) / count():.1f} ms {noun}")


async def moved(page: Visitor, query: str) -> Visitor:
    """The same browser, on another page."""
    page.leave()
    await (page := Visitor(page.address, query, page.kept)).join(cached=True)
    return page


class Class:
    def __init__(self, server: Server, phone: Phone | None):
        self.server, self.phones = server, [phone] if phone else []
        self.students: list[Visitor] = []
        self.record = Record()

    def size(self) -> int:
        return len(self.students) + len(self.phones)

    async def open(self) -> None:
        self.lecturer = Visitor(self.server.address, "lab=wall")
        await self.lecturer.join()
        await self.lecturer.press("Open a room")
        await until(lambda: "code" in self.lecturer.kept.get("tab", ""))
        self.code = json.loads(self.lecturer.kept["tab"])["code"]

    async def join(self, count: int) -> float:
        """Return the seconds until all of so many more, who come together, have a working page."""
        address, query = self.server.address, f"room={self.code}"
        phones = [] if self.students else self.phones
        new = [Visitor(address, query) for _ in range(count - len(phones))]
        with self.server.charged(lambda: count, "for each"):
            joining = (phone.join(f"{address}/apps?{query}") for phone in phones)
            took = await timed(*joining, *(student.join() for student in new))
            print(f"{count} had joined after {took:.1f} s")
        self.students += new
        await self._controls("Thin")
        return took

    async def send_scene(self, name: str) -> float:
        """Return the seconds until all show its stage, with the lab's answer or prediction."""
        query, sign, slider = SCENES[name]
        self.lecturer = await moved(self.lecturer, query)
        await asyncio.sleep(1)
        with self.server.charged(self.size, "for each"):
            took = await timed(
                self.lecturer.press("Send this scene"),
                *(phone.follow(sign) for phone in self.phones),
                *(self._follow(k, sign) for k in range(len(self.students))),
            )
            print(f"a scene {name} reached {self.size()} in {took:.1f} s")
        await self._controls(slider)
        return took

    async def _follow(self, k: int, sign: str) -> None:
        """A release tells its students to load another page."""
        student = self.students[k]
        browser = student.shown[student.find("Browser")[0]]
        await until(lambda: "go" in browser or sign in browser["link"])
        if "go" in browser:
            student = self.students[k] = await moved(student, browser["go"]["link"][1:])
        await until(lambda: student.find("Stage"))
        await student.settled()

    async def _controls(self, slider: str) -> None:
        took = await timed(until(lambda: all(s.has("title", slider) for s in self.students)))
        print(f"  all its controls had followed after {took:.1f} s more", flush=True)
        self.server.weigh()

    async def ask(self) -> list[asyncio.Task]:
        """Have each draw for 1.5 s in every 2.5, and send or clear each drawing."""
        self.lecturer = await moved(self.lecturer, "lab=wall")
        await self.lecturer.fill("What should they draw?", ", ".join(ASKED))
        await asyncio.sleep(1)
        await self.lecturer.press("Ask")
        await until(lambda: all(student.reads("Draw:") for student in self.students))
        work = [*map(self._draw, range(len(self.students))), *(p.draw() for p in self.phones)]
        tasks = [*map(asyncio.create_task, work)]
        await asyncio.sleep(4)
        return tasks

    async def _draw(self, k: int) -> None:
        student, rng = self.students[k], np.random.default_rng(k)
        await asyncio.sleep(rng.uniform(0, 2.5))
        for turn in range(10**6):
            await stroke(student, "classify", self.record, rng, str(rng.choice(ASKED)))
            sends = acknowledged(student) < SENT_EACH and (turn + k) % 4 == 0
            await student.press("Send" if sends else "Clear")

    async def answers(self, name: str, seconds: float) -> None:
        self.record = record = Record()
        times = record.answers["classify"]
        for phone in self.phones:
            await phone.answers()
        with self.server.charged(lambda: len(times), "for each answer, and all else"):
            await asyncio.sleep(seconds)
            self.record = Record()
            print(f"an answer {name}: {milliseconds(times)}")
            print(f"  from a stroke's end: {milliseconds(record.lifts)}")
        self.server.weigh()
        for phone in self.phones:
            print(f"  in Chromium: {milliseconds(await phone.answers())}", flush=True)


def acknowledged(student: Visitor) -> int:
    """Return the number of drawings that the student's page says she has sent."""
    return max(map(int, re.findall(r"(\d+) sent", " ".join(student.texts.values()))), default=0)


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


async def earlier(server: Server, phone: Phone | None, args: argparse.Namespace) -> list[float]:
    """Return a release's times to let thirty join, and to bring sixty to each other lab."""
    await (room := Class(server, phone)).open()
    joined = await room.join(part := round(0.3 * args.students))
    await room.join(part)
    return [joined, *[await room.send_scene(name) for name in SCENES][1:]]


async def present(
    server: Server, phone: Phone | None, args: argparse.Namespace
) -> tuple[list[float], Class]:
    """Return the same times for the whole class, which draws until one process is killed."""
    await (room := Class(server, phone)).open()
    times = [await room.join(args.students), *[await room.send_scene(n) for n in SCENES][1:]]
    tasks = await room.ask()
    await room.answers("while all draw", args.seconds)
    for name in args.heavy:
        other = asyncio.create_task(HEAVY[name](server.address))
        await asyncio.sleep(3)
        await room.answers(f"beside heavy {name}", args.seconds / 2)
        assert not other.done(), other.result()
        other.cancel()
    for task in tasks:
        assert not task.done(), task.result()
    if len(processes := server.processes()) > 1:
        processes[0].kill()
        await asyncio.sleep(3)
    kill(server.first)
    for task in tasks:
        task.cancel()
    return times, room


async def run(work: Callable, server: Server, args: argparse.Namespace) -> Any:
    """Do that work, with a Chromium and beside a visitor who trains if those were asked for."""
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # the server will be killed
    phone = await Phone.start() if args.chromium else None
    if args.trains:
        await (page := Visitor(server.address, "lab=train&steps=5000")).join()
        await page.press("Start")
        await until(lambda: page.reads("Training"))
    try:
        return await work(server, phone, args)
    finally:
        print(f"the server's memory peaked at {server.peak / 1e6:,.0f} MB", flush=True)
        if phone:
            await phone.close()


async def count_wall(address: str, room: Class) -> None:
    await (page := Visitor(address, f"room={room.code}&lab=flock", room.lecturer.kept)).join()
    await until(lambda: page.reads("drawings"))
    (on_wall,) = re.findall(r"([\d,]+) drawings", " ".join(page.texts.values()))
    told = sum(map(acknowledged, room.students)) + sum(phone.sent for phone in room.phones)
    print(f"{told} drawings were acknowledged; after the kills, the wall has {on_wall}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--against", type=Path, metavar="CHECKOUT", help="of a release, to measure first")
    add("--students", type=int, default=100)
    add("--seconds", type=float, default=30, help="that they draw")
    add("--num-procs", type=int, default=classroom_processes())
    add("--chromium", action="store_true", help="make one student a real browser")
    add("--trains", action="store_true", help="have a visitor train throughout")
    add("--heavy", nargs="*", choices=list(HEAVY), default=[], help="visitors who ask too much")
    add("--cold", action="store_true", help="do not compute the presets ahead")
    args = parser.parse_args()
    before, ready = [], "" if args.cold else READY
    if args.against:
        print(f"## {args.against}")
        with serving(SERVE, args.against, ready, PYTHONPATH=str(args.against.resolve())) as address:
            before = asyncio.run(run(earlier, Server(address), args))
    print(f"## Now, with {args.num_procs} processes")
    with tempfile.TemporaryDirectory() as state:
        command = [*SERVE, f"--num-procs={args.num_procs}"]
        with serving(command, ROOT, ready, SDNLAB_STATE=state) as address:
            now, room = asyncio.run(run(present, Server(address), args))
        with serving(SERVE, SDNLAB_STATE=state) as address:
            asyncio.run(count_wall(address, room))
    names = ["Joining", *(f"A scene {name}" for name in list(SCENES)[1:])]
    for name, new, old, aim in zip(names, now, before, (1, 0.1, 0.1), strict=False):
        print(f"{name}, now over before: {new:.1f} s / {old:.1f} s = {new / old:.3f} (aim {aim})")


if __name__ == "__main__":
    main()
