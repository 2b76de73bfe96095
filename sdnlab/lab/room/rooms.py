"""The server's rooms, by code."""

import hashlib
import secrets
import time

from sdnlab.errors import InputError
from sdnlab.lab.room.room import Room
from sdnlab.lab.room.scene import Scene

MAX_ROOMS = 20
CODE_LENGTH = 5

_LETTERS = "ACDEFHJKLMNPQRTUVWXY3479"  # none looks like another from the back of a hall
_EMPTY_SECONDS = 60.0  # before a room may be dropped, since its lecturer may be between two pages

_rooms: dict[str, Room] = {}


def code_of(key: str) -> str:
    """Return a key's code, so that only the key brings a room back. The hash is slow to search."""
    digest = hashlib.pbkdf2_hmac("sha256", key.encode(), b"sdnlab room", 50_000)
    return "".join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:CODE_LENGTH])


def tidied(code: str) -> str:
    """Return the code in what someone typed."""
    return "".join(filter(str.isalnum, code[:40])).upper()[: 2 * CODE_LENGTH]


def find(code: str) -> Room | None:
    return _rooms.get(code)


def is_in_use(code: str) -> bool:
    return (room := find(code)) is not None and bool(room.members) and not room.closed


def new(scene: Scene) -> Room:
    while (code := code_of(key := secrets.token_urlsafe(24))) in _rooms:
        pass
    return add(Room(code, key, scene))


def add(room: Room) -> Room:
    """Add a room. On a full server, the one that has been empty for longest makes way."""
    if len(_rooms) >= MAX_ROOMS:
        since = time.monotonic() - _EMPTY_SECONDS
        spare = [r for r in _rooms.values() if r.closed or (not r.members and r.used < since)]
        if not spare:
            raise InputError(
                f"The server has {MAX_ROOMS} rooms in use, which is all that it takes."
            )
        _rooms.pop(min(spare, key=lambda other: other.used).code).close()
    _rooms[room.code] = room
    return room
