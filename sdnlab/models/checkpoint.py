"""Models in safetensors files, with their configuration and a format version. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

from sdnlab.bundled import ASSETS
from sdnlab.errors import InputError, enough_memory
from sdnlab.io.writing import replace_file
from sdnlab.models.base import Model
from sdnlab.models.classifier import Classifier
from sdnlab.models.flock import FlockPredictor
from sdnlab.models.flow import LearntFlow
from sdnlab.models.generator import Generator
from sdnlab.models.motion import LearntMotion
from sdnlab.models.predictor import Predictor
from sdnlab.models.regressor import Regressor
from sdnlab.models.stack import StackError
from sdnlab.models.vae import Autoencoder

FORMAT = 3
"""This is the version of the file format.

Version 2 added a scaling's `bound`, `fitted.NOTES`, `pose`, `chart`, committees, and the kinds
regressor, predictor, GAN and law of motion. Version 3 added stacks, and flows with growth.
"""

KINDS: dict[str, type[Model]] = {
    "classifier": Classifier,
    "regressor": Regressor,
    "predictor": Predictor,
    "flock predictor": FlockPredictor,
    "VAE": Autoencoder,
    "GAN": Generator,
    "flow": LearntFlow,
    "law of motion": LearntMotion,
}

_MOST_LAYERS = 256

M = TypeVar("M", bound=Model)


@enough_memory()
def load(model: str | Path) -> Any:
    """Load a shipped model by name, or one from a file or a run's folder.

    It is returned in eval mode, on the CPU.
    """
    return build(*read_tensors(locate(model)))


def from_bytes(content: bytes, name: str) -> Model:
    """Load a model from the content of its file."""
    return build(*_unpack(content, name))


def build(tensors: dict[str, Tensor], header: dict[str, Any]) -> Model:
    """Build a model from a file's tensors and header, and refuse a damaged one."""
    if (kind := str(header.get("kind"))) not in KINDS:
        raise InputError(f"the file holds a {kind!r}, not a model that this sdnlab can open")
    try:
        if _longest(header["config"]) > _MOST_LAYERS:
            raise ValueError("building its layers would take too long")
        with torch.device("meta"):  # takes no memory, whatever sizes the file claims
            network = KINDS[kind].from_config(header["config"])
        network.load_state_dict(tensors, assign=True)
    except StackError as error:
        raise InputError(f"the model's stack cannot be used: {error}") from error
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            "the model is damaged: its configuration is impossible, or it and the weights disagree"
        ) from error
    if not all(p.dtype == torch.float32 and p.isfinite().all() for p in network.parameters()):
        raise InputError("the model is damaged: its weights are not all finite 32-bit numbers")
    if isinstance(network, Classifier) and not 0 < network.temperature < torch.inf:
        raise InputError("the model is damaged: its temperature is not a positive number")
    return network.eval()


def _longest(config: dict[str, Any]) -> int:
    """Return the most layers that any part of a configuration asks for."""
    parts = [config, config.get("architecture", {}), config.get("decoding", {})]
    lists = [part.get(name, ()) for part in parts for name in ("widths", "head", "dense")]
    return max(*map(len, lists), *(part.get("blocks", 0) for part in parts))


def load_as(kind: type[M], model: str | Path) -> M:
    """Load a model, and raise an `InputError` unless it is of that kind."""
    network = load(model)
    if not isinstance(network, kind):
        raise InputError(f"{model} is a {kind_of(type(network))}, not a {kind_of(kind)}")
    return network


def save(model: Model, path: str | Path) -> None:
    """Write a model, with its preprocessing, as a file that `load` opens."""
    replace_file(Path(path), to_bytes(model))


def to_bytes(model: Model) -> bytes:
    weights = {k: t.float() if t.is_floating_point() else t for k, t in model.state_dict().items()}
    return _pack(weights, {"kind": kind_of(type(model)), "config": model.config()})


def shipped() -> list[str]:
    return sorted(path.stem for path in ASSETS.glob("*.safetensors"))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    replace_file(path, _pack(tensors, header))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        return _unpack(path.read_bytes(), path.name)
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}") from None


def _pack(tensors: Mapping[str, Tensor], header: dict[str, Any]) -> bytes:
    from safetensors.torch import save as serialise

    return serialise(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        {"sdnlab": json.dumps({"format": FORMAT, **header})},
    )


def _unpack(content: bytes, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    from safetensors import SafetensorError
    from safetensors.torch import load as deserialise

    try:
        tensors = {key: tensor.clone() for key, tensor in deserialise(content).items()}
    except (KeyError, SafetensorError) as error:
        raise InputError(f"{name} is damaged, or is not a safetensors file") from error
    try:
        table = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(table["__metadata__"]["sdnlab"])
        newer = header["format"] > FORMAT
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{name} is a safetensors file, but not one of sdnlab's") from None
    if newer:
        raise InputError(
            f"{name} has format {header['format']}, and this sdnlab reads up to {FORMAT}: "
            "upgrade sdnlab"
        )
    return tensors, header


def kind_of(model: type) -> str:
    for name, kind in KINDS.items():
        if issubclass(model, kind):
            return name
    raise TypeError(f"a {model.__name__} is not one of sdnlab's models")


def locate(model: str | Path) -> Path:
    if isinstance(model, str) and model in shipped():
        return ASSETS / f"{model}.safetensors"
    path = Path(model)
    if path.is_dir():
        path /= "model.safetensors"
    if not path.is_file():
        raise InputError(
            f"no model {str(model)!r}: give a .safetensors file, a run's folder, "
            f"or one of {', '.join(shipped())}"
        )
    return path
