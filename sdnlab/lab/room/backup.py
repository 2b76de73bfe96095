"""What a lecturer's browser keeps of a room: its key, and in format 1 the whole room too."""

import base64
import json
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from sdnlab.errors import InputError
from sdnlab.lab.inputs import models
from sdnlab.lab.room import rooms
from sdnlab.lab.room.room import Room, Trained
from sdnlab.models import Classifier

FORMAT = 2


class Backup(NamedTuple):
    code: str
    key: str
    drawings: int
    led: float
    closed: bool
    text: str


def written(code: str, key: str) -> str:
    return json.dumps({"format": FORMAT, "code": code, "key": key})


def outline(text: str) -> Backup | None:
    """Return a room's code, key and size, or None if neither the store nor the text has it."""
    try:
        content = json.loads(text)
        code, key = str(content["code"]), str(content["key"])
        if content["format"] in (1, FORMAT) and (room := rooms.find(code, key)):
            return Backup(code, key, len(room.wall.drawings), room.led, room.closed, text)
        drawings = len(content["sent"]) - len(content["removed"])
        led, closed = float(content.get("led", 0)), bool(content.get("closed"))
    except (ValueError, LookupError, TypeError):
        return None
    return Backup(code, key, drawings, led, closed, text) if content["format"] == 1 else None


def reopened(backup: Backup) -> Room:
    """Return the store's room if it has it, and else store the one in the backup."""
    if room := rooms.find(backup.code, backup.key):
        return room
    if rooms.find(backup.code) or rooms.code_of(backup.key) != backup.code:
        raise InputError(f"Room {backup.code} is not this browser’s.")
    return rooms.add(backup.code, backup.key, partial(_read, json.loads(backup.text)))


def _read(content: Mapping[str, Any], room: Room) -> None:
    """Fill a room from format 1. It passes the checks that it did when it was first sent."""
    try:
        classes = room.wall.open_classes(content["classes"])
        asked = room.wall.open_classes(content["asked"])
        for student, label, strokes in content["sent"]:
            room.wall.add(str(student)[:32], label, strokes)
        room.take({**content, "classes": classes, "asked": asked})
        room.model, newest = (_kept(room, content.get(name)) for name in ("model", "unsent"))
        accuracy, held_out = content.get("score", (0, 0))
        room.trained = Trained(newest or room.model, float(accuracy), int(held_out))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"This browser’s copy of room {room.code} is damaged.") from error


def _kept(room: Room, text: str | None) -> str:
    if not text:
        return ""
    if not isinstance(models.dropped(file := base64.b64decode(text), "a model"), Classifier):
        raise InputError("A room’s model must be a classifier.")
    return room.keep(file)
