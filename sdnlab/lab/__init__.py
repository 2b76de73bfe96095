"""The dashboards, and the parts to build another from. What a lab computes is a library call."""

from sdnlab.lab.classify.lab import ClassifyLab
from sdnlab.lab.flock.lab import FlockLab
from sdnlab.lab.flow.lab import FlowLab
from sdnlab.lab.manifold.lab import ManifoldLab
from sdnlab.lab.parts.layers import Arrows, Density, Lines, Points, Trails
from sdnlab.lab.parts.player import Frame, Player
from sdnlab.lab.parts.stage import Stage
from sdnlab.lab.site.page import open_page
from sdnlab.lab.site.server import prepare_server
from sdnlab.lab.theory.lab import TheoryLab
from sdnlab.lab.train.lab import TrainLab

__all__ = [
    "Arrows",
    "ClassifyLab",
    "Density",
    "FlockLab",
    "FlowLab",
    "Frame",
    "Lines",
    "ManifoldLab",
    "Player",
    "Points",
    "Stage",
    "TheoryLab",
    "Trails",
    "TrainLab",
    "open_page",
    "prepare_server",
]
