"""Networks made of the blocks, with their preprocessing; saving and loading."""

from sdnlab.models.checkpoint import load, save
from sdnlab.models.classifier import Classifier
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture

__all__ = ["Architecture", "Classifier", "Scaling", "load", "save"]
