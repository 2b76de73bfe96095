"""Networks made of the blocks, with their preprocessing; saving and loading."""

from sdnlab.models.base import Model
from sdnlab.models.checkpoint import load, load_as, save
from sdnlab.models.classifier import Classifier
from sdnlab.models.flock import FlockPredictor
from sdnlab.models.flow import LearntFlow
from sdnlab.models.generator import Decoding, Generator
from sdnlab.models.motion import LearntMotion
from sdnlab.models.predictor import Predictor
from sdnlab.models.regressor import Regressor
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture
from sdnlab.models.vae import Autoencoder

__all__ = [
    "Architecture",
    "Autoencoder",
    "Classifier",
    "Decoding",
    "FlockPredictor",
    "Generator",
    "LearntFlow",
    "LearntMotion",
    "Model",
    "Predictor",
    "Regressor",
    "Scaling",
    "load",
    "load_as",
    "save",
]
