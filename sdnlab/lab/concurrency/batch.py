"""Quick work that pages ask for at the same moment, done in one call."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from sdnlab.errors import collected
from sdnlab.lab.concurrency import budget, priority

T = TypeVar("T")

_LARGEST = 24


class Batch(Generic[T]):
    """Gathers the questions that come while the last ones are being answered.

    Args:
        work: from a list of questions to their answers. It runs in a thread.
        takes: says whether a question may be part of a batch.
    """

    def __init__(self, work: Callable[[list[Any]], list[T]], takes: Callable[[Any], bool]):
        self._work, self.takes = work, takes
        self._waiting: list[tuple[Any, asyncio.Future]] = []
        self._task: asyncio.Task | None = None

    async def answer(self, question: Any) -> T | None:
        """Return the answer, or None if the batch met an error or a warning, which has an owner."""
        await (own := budget.allowance()).wait()
        self._waiting.append((question, reply := asyncio.get_running_loop().create_future()))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        found, seconds = await reply
        own.charge(seconds)
        return found

    async def _run(self) -> None:
        while self._waiting:
            some, self._waiting = self._waiting[:_LARGEST], self._waiting[_LARGEST:]
            answers, seconds = await priority.quickly(self._timed, [asked for asked, _ in some])
            for (_, reply), found in zip(some, answers, strict=True):
                if not reply.cancelled():
                    reply.set_result((found, seconds / len(some)))

    def _timed(self, questions: list[Any]) -> tuple[list[Any], float]:
        began = time.thread_time()
        with suppress(Exception), collected() as warnings:
            if (answers := self._work(questions)) and not warnings:
                return answers, time.thread_time() - began
        return [None] * len(questions), time.thread_time() - began
