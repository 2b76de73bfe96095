"""Files to measures and back.

A reader in `formats` turns bytes into a `Table`; `columns` picks its coordinates; `reading` makes
the measure. `opening` runs those three steps.
"""

from sdnlab.io.limits import Limits
from sdnlab.io.opening import inspect
from sdnlab.io.reading import Reading

__all__ = ["Limits", "Reading", "inspect"]
