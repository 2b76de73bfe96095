"""Files that the processes of one server leave for each other, in memory where the system can."""

import re
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from tornado.ioloop import IOLoop

_IS_IN_MEMORY = Path("/dev/shm").is_dir()
_ROOT = Path("/dev/shm" if _IS_IN_MEMORY else tempfile.gettempdir())
FOLDER = _ROOT / f"sdnlab-{secrets.token_hex(8)}"
"""It is named before the processes are forked, and goes when the server ends."""
MAX_FILES = 100
"""There are at most this many of each kind, and the oldest make room."""
MAX_BYTES = 20 << 20
"""`try_write` skips a file of this many bytes or more."""
TTL_SECONDS = 1800
_KEY = re.compile(r"[\w-]+")


def write(kind: str, key: str, content: bytes) -> None:
    """Leave a file for the other processes. They see all of it or none."""
    FOLDER.mkdir(0o700, exist_ok=True)
    (folder := FOLDER / kind).mkdir(exist_ok=True)
    with suppress(FileNotFoundError):  # another process has made room
        for old in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)[MAX_FILES:]:
            old.unlink()
    (partial := folder / f".{secrets.token_hex(8)}").write_bytes(content)
    partial.replace(folder / key)


def try_write(kind: str, key: str, content: bytes, *, is_private: bool) -> bool:
    """Write an optional file for the other processes, and return whether it was written.

    It is skipped if it is large, if space is short, or if it is private and would go to a disk.
    """
    with suppress(OSError):
        fits = len(content) < min(MAX_BYTES, shutil.disk_usage(_ROOT).free / 2 - MAX_BYTES)
        if fits and (_IS_IN_MEMORY or not is_private):
            write(kind, key, content)
            return True
    return False


def try_write_expiring(kind: str, key: str, content: bytes, *, is_private: bool) -> bool:
    """Write a file as `try_write` does, and delete it after `TTL_SECONDS`."""

    def expire(written: int) -> None:
        with suppress(OSError):
            if path.stat().st_mtime_ns == written:  # or it has been written again since
                path.unlink()

    path = FOLDER / kind / key
    if is_taken := try_write(kind, key, content, is_private=is_private):
        IOLoop.current().call_later(TTL_SECONDS, expire, path.stat().st_mtime_ns)
    return is_taken


def read(kind: str, key: str) -> bytes:
    """Return what a process has left under this key, or nothing. A browser may give the key."""
    if _KEY.fullmatch(key):
        with suppress(OSError):
            return (FOLDER / kind / key).read_bytes()
    return b""


def remove(kind: str, key: str) -> None:
    """Delete what a process has left under this key, which a browser may give."""
    if _KEY.fullmatch(key):
        with suppress(OSError):
            (FOLDER / kind / key).unlink()


def clear() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
