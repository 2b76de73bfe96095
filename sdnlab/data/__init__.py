"""Data sets, their splits, and augmentation."""

from sdnlab.data.frames import clouds_from, to_frame
from sdnlab.data.labelling import Labelling
from sdnlab.data.snapshots import open_snapshots
from sdnlab.data.sources import open_dataset

__all__ = ["Labelling", "clouds_from", "open_dataset", "open_snapshots", "to_frame"]
