"""Networks made of the blocks, with their preprocessing; saving and loading."""

from sdnlab.models.base import Model
from sdnlab.models.checkpoint import load, load_as, save
from sdnlab.models.classifier import Classifier
from sdnlab.models.flock import FlockPredictor
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture

__all__ = [
    "Architecture",
    "Classifier",
    "FlockPredictor",
    "Model",
    "Scaling",
    "load",
    "load_as",
    "save",
]
