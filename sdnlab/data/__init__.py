"""Data sets, their splits, and augmentation."""

from sdnlab.data.frames import clouds_from, to_frame
from sdnlab.data.labelling import Labelling
from sdnlab.data.snapshots import open_snapshots
from sdnlab.data.sources import open_dataset
from sdnlab.data.track_files import open_tracks

__all__ = ["Labelling", "clouds_from", "open_dataset", "open_snapshots", "open_tracks", "to_frame"]
