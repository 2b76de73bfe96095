"""The Classify lab's parameters."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sdnlab.lab.classify.photo import Photo
from sdnlab.lab.classify.wrapper import as_classifier
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.settings import Settings
from sdnlab.models import Classifier

MODELS = {2: "digits", 3: "shapes"}
POSES = ("shapes", "shapes-any-pose")
CHANGES = ("thin", "jitter", "outliers", "rotate")


class Doubt(NamedTuple):
    """A question about which way is up in a file, and the edit that its button makes."""

    question: str
    button: str
    values: dict[str, object]


@dataclass(frozen=True, eq=False)
class Dropped(DroppedFile):
    """A file, with what it says about how to show it."""

    up: str | None = None
    photo: Photo | None = None
    doubt: Doubt | None = None


class ClassifySettings(Settings):
    @property
    def solid(self) -> bool:
        return self.model == "shapes"

    @property
    def is_drawn(self) -> bool:
        return self.drawing is not None and not self.file and not self.solid

    @property
    def photo(self) -> Photo | None:
        return self.file.photo if self.file else None

    def classifier(self) -> Any:
        found = models.shown_by(
            self, Classifier, POSES[self.any_pose] if self.solid else self.model
        )
        return as_classifier(found, tuple(self.classes or ()), self.extent)
