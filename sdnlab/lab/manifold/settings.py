"""The Manifold lab's parameters."""

from sdnlab.data.builtin.mnist import DIGITS
from sdnlab.data.clouds import Clouds
from sdnlab.lab.inputs import examples, models
from sdnlab.lab.settings import Settings
from sdnlab.models import Autoencoder, Generator

EXTENT = 2.4
"""Half the side of the plane, unzoomed, in the prior's standard deviations."""
FARTHEST = 6
PINS = ("from_x", "from_y", "to_x", "to_y")
MODELS = Autoencoder, Generator


class ManifoldSettings(Settings):
    def model(self) -> Autoencoder | Generator:
        return models.shown_by(self, MODELS, "vae")

    @property
    def is_gan(self) -> bool:
        return self.is_own and isinstance(self.model(), Generator)

    def examples(self) -> tuple[Clouds | None, tuple[str, ...]]:
        """Return some of the data that the model is for, and its classes, where they are known."""
        if self.trained and (entry := models.own(self)):
            return entry.examples, tuple(entry.classes)
        return (examples.digits(), DIGITS) if self.network is None else (None, ())
