"""Data sets, their splits, and augmentation."""

from sdnlab.data.labelled import Labelling
from sdnlab.data.snapshots import open_snapshots
from sdnlab.data.sources import open_dataset

__all__ = ["Labelling", "open_dataset", "open_snapshots"]
