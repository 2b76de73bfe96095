"""The server's rooms, by code."""

import hashlib
import secrets
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from sdnlab.errors import InputError
from sdnlab.lab.concurrency import store
from sdnlab.lab.room.room import Room
from sdnlab.lab.room.scene import Scene

MAX_ROOMS = 200
CODE_LENGTH = 5

_LETTERS = "ACDEFHJKLMNPQRTUVWXY3479"  # none looks like another from the back of a hall
_EMPTY_SECONDS = 3600.0  # before a room without drawings may make way

_rooms: WeakValueDictionary[str, Room] = WeakValueDictionary()


def code_of(key: str) -> str:
    """Return a key's code, so that only the key brings a backup in. The hash is slow to search."""
    digest = hashlib.pbkdf2_hmac("sha256", key.encode(), b"sdnlab room", 50_000)
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:CODE_LENGTH])


def tidied(code: str) -> str:
    """Return the code in what someone typed."""
    return "".join(filter(str.isalnum, code[:40])).upper()[: 2 * CODE_LENGTH]


def find(code: str, key: str | None = None) -> Room | None:
    """Return the room as it is now. Given a `key`, return it only if that is its lecturer's."""
    rows = store.query("select key_hash from rooms where code = ?", code) if code else []
    if not rows or (key is not None and not secrets.compare_digest(rows[0][0], _hashed(key))):
        return None
    (room := _rooms.setdefault(code, Room(code))).refresh()
    return room


def new(scene: Scene) -> tuple[Room, str]:
    """Return a new room, and the key that only its lecturer's browser will hold."""
    while find(code := code_of(key := secrets.token_urlsafe(24))):
        pass
    return add(code, key, lambda room: setattr(room, "scene", scene)), key


def add(code: str, key: str, fill: Callable[[Room], None]) -> Room:
    """Store a room once `fill` has filled it. No room that has drawings makes way for it."""
    store.expire()
    with store.transaction():
        if store.query("select count(*) from rooms")[0][0] >= MAX_ROOMS and not _drop_spare():
            raise InputError(f"The server has {MAX_ROOMS} rooms, which is all that it takes.")
        store.query("insert into rooms values (?, ?, null, ?)", code, _hashed(key), time.time())
        with (room := Room(code)).editing():
            fill(room)
    _rooms[code] = room
    return room


def _drop_spare() -> bool:
    spare = store.query(
        "select code from rooms where code not in (select room from drawings) and used < ?1 "
        "and code not in (select room from presence where seen > ?1) order by used limit 1",
        time.time() - _EMPTY_SECONDS,
    )
    for (code,) in spare:
        store.query("delete from rooms where code = ?", code)
    return bool(spare)


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()
