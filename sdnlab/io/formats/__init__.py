"""One reader for each format. A new format is a new module and a line in `READERS`."""

from collections.abc import Callable

from sdnlab.io.formats import delimited, off
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table

READERS: dict[str, Callable[[bytes, Options, Limits], Table]] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".off": off.read,
}
SUFFIXES = tuple(READERS)
