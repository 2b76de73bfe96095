"""A visitor's file: received in pieces under the server's limit, and read from memory."""

import base64
import threading
from collections.abc import Sequence
from typing import Any

from sdnlab.errors import InputError
from sdnlab.io import Reading, inspect
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.reading import with_columns
from sdnlab.lab.settings import shorten

LOST = "The server no longer has your file. Drop it here again."

READERS = threading.Semaphore(2)  # reading takes many times the file's size in memory


class Upload:
    def __init__(self) -> None:
        self.name = ""
        self._pieces: list[bytes] = []
        self._received = self._size = 0

    def receive(self, name: str, size: int, offset: int, piece: str) -> None:
        """Add a base-64 piece. One at offset 0 starts a new file."""
        if offset == 0:
            self.name, self._size, self._pieces, self._received = shorten(name, 255), size, [], 0
        data = base64.b64decode(piece)
        try:
            BROWSER_LIMITS.check_file(max(size, self._received + len(data)))
            if offset != self._received:
                raise InputError("a piece of the file was lost on the way; drop it again")
        except InputError:
            self._pieces, self._received = [], -1
            raise
        self._pieces.append(data)
        self._received += len(data)

    def content(self) -> bytes:
        """The last file."""
        if not self.name or self._received != self._size:
            raise InputError("the file did not arrive whole; drop it again")
        self._pieces = [b"".join(self._pieces)]
        return self._pieces[0]

    def read(self, **options: Any) -> Reading:
        """The last file's cloud, with the options of `sdnlab.read`."""
        with READERS:
            return inspect(self.content(), name=self.name, limits=BROWSER_LIMITS, **options)

    def read_for(self, names: Sequence[str], **options: Any) -> Reading:
        """As `read`, with the columns that a model was trained on unless others are chosen."""
        reading = self.read(**options)
        if "columns" in options:
            return reading
        return with_columns(reading, names, lambda names: self.read(columns=names, **options))


def describe(name: str, reading: Reading, shown: int, *, sampled: bool = True) -> dict[str, Any]:
    """What was understood, for `static/files.js`."""
    total = reading.cloud.size
    if reading.strokes:
        summary = f"a drawing of {sum(map(len, reading.strokes)):,} pen samples"
    elif reading.is_mesh and sampled:
        summary = f"a mesh of {total:,} vertices, with {shown:,} points drawn from its surface"
    else:
        summary = f"{total:,} point{'s' * (total != 1)}"
        summary += f", thinned at random to {shown:,}" if shown < total else ""
    return {
        "name": name,
        "summary": summary,
        "columns": reading.columns,
        "available": reading.available,
        "warnings": reading.warnings,
    }
