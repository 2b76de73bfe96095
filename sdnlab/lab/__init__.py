"""The dashboards, and the parts to build another from. What a lab computes is a library call."""

from sdnlab.lab.base import Lab
from sdnlab.lab.classify.lab import ClassifyLab
from sdnlab.lab.components.layers import Arrows, Density, Lines, Points, Trails
from sdnlab.lab.components.player import Frame, Player
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.flock.lab import FlockLab
from sdnlab.lab.flow.lab import FlowLab
from sdnlab.lab.manifold.lab import ManifoldLab
from sdnlab.lab.playback import PlayerLab
from sdnlab.lab.server.pages import lab_page, open_page
from sdnlab.lab.server.startup import prepare_server
from sdnlab.lab.theory.lab import TheoryLab
from sdnlab.lab.train.lab import TrainLab

__all__ = [
    "Arrows",
    "ClassifyLab",
    "Density",
    "FlockLab",
    "FlowLab",
    "Frame",
    "Lab",
    "Lines",
    "ManifoldLab",
    "Player",
    "PlayerLab",
    "Points",
    "Stage",
    "TheoryLab",
    "Trails",
    "TrainLab",
    "lab_page",
    "open_page",
    "prepare_server",
]
