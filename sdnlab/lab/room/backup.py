"""A room as text, which the lecturer's browser keeps and hands back after a restart."""

import base64
import json
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from sdnlab.errors import InputError
from sdnlab.lab.room import rooms
from sdnlab.lab.room.room import Room, Trained
from sdnlab.lab.room.scene import Scene

FORMAT = 1


class Backup(NamedTuple):
    code: str
    key: str
    drawings: int
    led: float
    closed: bool
    text: str


def written(room: Room) -> str:
    scene, wall, trained = room.scene, room.wall, room.trained
    places = {drawing: k for k, drawing in enumerate(wall.sent)}
    unsent = b"" if trained.file == room.model else trained.file
    content = {
        "format": FORMAT,
        "code": room.code,
        "key": room.key,
        "scene": {"lab": scene.lab, "link": scene.link, "number": scene.number},
        "asked": room.asked,
        "classes": wall.classes,
        "sent": wall.sent,
        "removed": [places[drawing] for drawing in wall.removed],
        "restored": [places[drawing] for drawing in wall.restored],
        "model": base64.b64encode(room.model).decode(),
        "unsent": base64.b64encode(unsent).decode(),
        "score": [trained.accuracy, trained.held_out],
        "led": room.led,
        "closed": room.closed,
    }
    return json.dumps(content, separators=(",", ":"))


def outline(text: str) -> Backup | None:
    """Return a backup's code, key and size, or None if it is none or is a later release's."""
    try:
        content = json.loads(text)
        drawings = len(content["sent"]) - len(content["removed"])
        led, closed = float(content.get("led", 0)), bool(content.get("closed"))
        found = Backup(str(content["code"]), str(content["key"]), drawings, led, closed, text)
    except (ValueError, LookupError, TypeError):
        return None
    return found if content.get("format") == FORMAT else None


def reopened(backup: Backup) -> Room:
    """Return the server's room if it still has it, and else one made from the backup."""
    if (room := rooms.find(backup.code)) is None and rooms.code_of(backup.key) == backup.code:
        try:
            room = _read(json.loads(backup.text))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"This browser’s copy of room {backup.code} is damaged.") from error
        rooms.add(room)
    if room is None or not secrets.compare_digest(room.key.encode(), backup.key.encode()):
        raise InputError(f"Room {backup.code} is not this browser’s.")
    room.closed = False
    return room


def _read(content: Mapping[str, Any]) -> Room:
    """Return a backup's room, which passes the checks that it did when it was first sent."""
    scene = content["scene"]
    link = {str(name): str(value) for name, value in scene["link"].items()}
    room = Room(
        content["code"], content["key"], Scene(str(scene["lab"]), link, {}, int(scene["number"]))
    )
    room.wall.open_classes(content["classes"])
    room.asked = room.wall.open_classes(content["asked"])
    for student, label, strokes in content["sent"]:
        room.wall.add(str(student)[:32], label, strokes)
    for place in content["removed"]:
        room.wall.remove(room.wall.sent[place])
    room.wall.restored = [room.wall.sent[place] for place in content.get("restored", [])]
    if content["model"]:
        room.keep(base64.b64decode(content["model"]))
    accuracy, held_out = content.get("score", (0, 0))
    newest = base64.b64decode(content.get("unsent", "")) or room.model
    room.trained = Trained(newest, float(accuracy), int(held_out))
    return room
