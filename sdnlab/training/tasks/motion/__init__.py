"""The task that learns a law of motion from tracks."""

from sdnlab.training.tasks.motion.spec import MotionSpec
from sdnlab.training.tasks.motion.task import MotionTask

__all__ = ["MotionSpec", "MotionTask"]
