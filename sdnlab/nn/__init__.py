"""The paper's blocks, as torch modules that compose with `torch.nn.Sequential`.

Each is a function of the measure and not of its array: the order of atoms, padding, splitting an
atom and the rest of the batch make no difference.
"""

from sdnlab.nn.elementary import Elementary, Integrate, KeepPosition, PushForward
from sdnlab.nn.interaction import Interaction, LocalInteraction
from sdnlab.nn.lipschitz import lipschitz_bound
from sdnlab.nn.noise import AppendNoise
from sdnlab.nn.normalize import Normalize
from sdnlab.nn.pose import AnyPose, Surroundings
from sdnlab.nn.tensorize import Tensorize

__all__ = [
    "AnyPose",
    "AppendNoise",
    "Elementary",
    "Integrate",
    "Interaction",
    "KeepPosition",
    "LocalInteraction",
    "Normalize",
    "PushForward",
    "Surroundings",
    "Tensorize",
    "lipschitz_bound",
]
