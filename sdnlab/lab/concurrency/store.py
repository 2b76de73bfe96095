"""The SQLite file through which a server's processes share their rooms, which outlast it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from sdnlab.errors import InputError
from sdnlab.state import state_folder

FORMAT = 1
ROOM_DAYS, FILE_DAYS = 30, 1
"""A room goes so long after its last use. A scene's file goes so long after it was sent."""

_DAY = 86_400
_ROOM = "room text not null references rooms on delete cascade"
_TABLES = (
    "rooms (code text primary key, key_hash text, state text, used real)",
    f"drawings ({_ROOM}, place integer, student, label, strokes, primary key (room, place))",
    f"presence ({_ROOM}, process text, students text, seen real, primary key (room, process))",
    f"files ({_ROOM}, used real, slot, key, name, options, content blob)",
    f"models ({_ROOM}, key text, content blob, primary key (key, room))",
)

_lock = threading.RLock()


def path() -> Path:
    return state_folder("rooms") / "rooms.sqlite"


def query(sql: str, *values: object) -> list[Any]:
    """Return a statement's rows. Outside a `transaction`, it is one of its own."""
    with _connected() as connection:
        return connection.execute(sql, values).fetchall()


@contextmanager
def transaction(*, writes: bool = True) -> Iterator[None]:
    """Commit all the queries within, or none. They see no change that another process makes."""
    with _connected() as connection:
        if connection.in_transaction:
            yield
            return
        with connection:
            connection.execute("begin immediate" if writes else "begin")
            yield


def version() -> int:
    """Return a number that changes whenever another process has written."""
    return query("pragma data_version")[0][0]


def expire() -> None:
    """Delete what is past its time, and leave no copy of it in the file or its log."""
    now = time.time()
    with transaction():
        query("delete from rooms where used < ?", now - ROOM_DAYS * _DAY)
        query("delete from files where used < ?", now - FILE_DAYS * _DAY)
        query("delete from presence where seen < ?", now - _DAY)
    query("pragma wal_checkpoint(truncate)")


@lru_cache(1)
def _connection(process: int, folder: str | None) -> sqlite3.Connection:
    """Return the connection of one process to one folder, since none may cross a fork."""
    if not (file := path()).exists():
        file.touch(0o600)
    made = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
    with made:
        made.execute("begin immediate")
        (found,) = made.execute("pragma user_version").fetchone()
        if found > FORMAT:
            raise InputError(f"A later release of sdnlab wrote {file.name}. Upgrade to use rooms.")
        for table in () if found else _TABLES:
            made.execute(f"create table {table}")
        made.execute(f"pragma user_version = {FORMAT}")
    for setting in ("journal_mode=wal", "synchronous=normal", "foreign_keys=1", "secure_delete=1"):
        made.execute(f"pragma {setting}")
    return made


@contextmanager
def _connected() -> Iterator[sqlite3.Connection]:
    try:
        with _lock:
            yield _connection(os.getpid(), os.environ.get("SDNLAB_STATE"))
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"The server cannot use its file rooms.sqlite: {cause}.") from error
