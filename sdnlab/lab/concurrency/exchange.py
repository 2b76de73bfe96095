"""Files that the processes of one server leave for each other, in memory where the system can."""

import re
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache
from tornado.process import task_id

_IS_IN_MEMORY = Path("/dev/shm").is_dir()
_ROOT = Path("/dev/shm" if _IS_IN_MEMORY else tempfile.gettempdir())
FOLDER = _ROOT / f"sdnlab-{secrets.token_hex(8)}"
"""It is named before the processes are forked, and goes when the server ends."""
MAX_FILES = 100
"""There are at most this many of each kind, and the oldest make room."""
MOST_OFFERED = 20 << 20
"""A file that the others can do without has at most this many bytes."""

_own: LRUCache[tuple[str, str], bytes] = LRUCache(10 * MOST_OFFERED, len)  # of a lone process


def write(kind: str, key: str, content: bytes) -> None:
    """Leave a file for the other processes. They see all of it or none."""
    FOLDER.mkdir(0o700, exist_ok=True)
    (folder := FOLDER / kind).mkdir(exist_ok=True)
    with suppress(FileNotFoundError):  # another process has made room
        for old in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[MAX_FILES:]:
            old.unlink()
    (partial := folder / f".{secrets.token_hex(8)}").write_bytes(content)
    partial.replace(folder / key)


def offer(kind: str, key: str, content: bytes, *, is_private: bool) -> None:
    """Leave a file that the others can do without. A private one is never written to a disk.

    It may take only a little of the room, which a container limits to 64 MB.
    """
    if len(content) > MOST_OFFERED:
        return
    if task_id() is None:
        _own[kind, key] = content
    elif len(content) < shutil.disk_usage(_ROOT).free / 4 and (_IS_IN_MEMORY or not is_private):
        write(kind, key, content)


def read(kind: str, key: str) -> bytes:
    """Return what a process has left under this key, or nothing. A browser may give the key."""
    if re.fullmatch(r"[\w-]+", key):
        with suppress(OSError):
            return (FOLDER / kind / key).read_bytes()
    return _own.get((kind, key), b"")


def remove(kind: str, key: str) -> None:
    _own.pop((kind, key), None)
    (FOLDER / kind / key).unlink(missing_ok=True)


def clear() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
