"""Files to measures and back.

A reader in `formats` turns bytes into a `Table`; `columns` picks its coordinates; `reading` makes
the measure. `opening` runs those three steps.
"""

from sdnlab.io.formats import SUFFIXES
from sdnlab.io.limits import BROWSER_LIMITS, COMMAND_LIMITS, Limits
from sdnlab.io.opening import inspect, read
from sdnlab.io.reading import Reading, align
from sdnlab.io.writing import WRITABLE_SUFFIXES, encode, write

__all__ = [
    "BROWSER_LIMITS",
    "COMMAND_LIMITS",
    "SUFFIXES",
    "WRITABLE_SUFFIXES",
    "Limits",
    "Reading",
    "align",
    "encode",
    "inspect",
    "read",
    "write",
]
