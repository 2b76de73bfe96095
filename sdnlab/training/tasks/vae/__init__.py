"""The task that trains a variational autoencoder of clouds, without their labels."""

from sdnlab.training.tasks.vae.spec import VaeSpec
from sdnlab.training.tasks.vae.task import VaeTask

__all__ = ["VaeSpec", "VaeTask"]
