"""Data sets, their splits, and augmentation."""

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.sources import open_dataset

__all__ = ["Augmentation", "Clouds", "Dataset", "open_dataset"]
