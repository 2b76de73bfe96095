"""How much a file may hold. Readers ask before they take the memory."""

from dataclasses import dataclass

from sdnlab.errors import InputError

_MB = 2**20


@dataclass(frozen=True)
class Limits:
    """Bounds on a file's size, its rows, its rows × columns or pixels, and what it unpacks to."""

    file_bytes: int
    points: int
    values: int
    unpacked_bytes: int

    def check_file(self, size: int) -> None:
        if size > self.file_bytes:
            raise InputError(f"the file is larger than the limit of {_size(self.file_bytes)}")

    def check_unpacked(self, size: int) -> None:
        if size > self.unpacked_bytes:
            raise InputError(
                f"the file unpacks to {_size(size)}, over the limit of {_size(self.unpacked_bytes)}"
            )

    def check_shape(self, points: int, columns: int, noun: str = "points") -> None:
        if points < 0 or columns < 0:
            raise InputError(f"the file declares a negative number of {noun}")
        if points > self.points:
            raise InputError(f"the file has {points:,} {noun}, over the limit of {self.points:,}")
        if columns > MAX_COLUMNS:
            raise InputError(f"the file has {columns:,} columns, over the limit of {MAX_COLUMNS:,}")
        self.check_values(points * columns)

    def check_values(self, count: int, noun: str = "values") -> None:
        if count > self.values:
            raise InputError(f"the file has {count:,} {noun}, over the limit of {self.values:,}")


def _size(count: int) -> str:
    return f"{count / _MB:,.0f} MB" if count >= _MB else f"{count:,} bytes"


MAX_COLUMNS = 50_000
"""This leaves room for every gene of a cell.

A column has a cost of its own, however few its rows.
"""

COMMAND_LIMITS = Limits(
    file_bytes=4096 * _MB, points=50_000_000, values=500_000_000, unpacked_bytes=4096 * _MB
)
BROWSER_LIMITS = Limits(
    file_bytes=100 * _MB, points=10_000_000, values=60_000_000, unpacked_bytes=500 * _MB
)
