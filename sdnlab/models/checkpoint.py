"""Models in safetensors files, with their configuration and a format version. No pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import Tensor

from sdnlab.bundled import ASSETS
from sdnlab.errors import InputError
from sdnlab.models.base import Model
from sdnlab.models.classifier import Classifier
from sdnlab.models.flock import FlockPredictor

FORMAT = 1

KINDS: dict[str, type[Model]] = {"classifier": Classifier, "flock predictor": FlockPredictor}

M = TypeVar("M", bound=Model)


def load(model: str | Path) -> Any:
    """A shipped model by name, or one from a file or a run's folder: in eval mode, on the CPU."""
    tensors, header = read_tensors(_locate(model))
    if (kind := str(header.get("kind"))) not in KINDS:
        raise InputError(f"the file holds a {kind!r}, not a model that this sdnlab can open")
    try:
        with torch.device("meta"):  # takes no memory, whatever sizes the file claims
            network = KINDS[kind].from_config(header["config"])
        network.load_state_dict(tensors, assign=True)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError("the model is damaged: its weights and configuration disagree") from error
    return network.eval()


def load_as(kind: type[M], model: str | Path) -> M:
    """`load`, for a caller that can use one kind of model only."""
    network = load(model)
    if not isinstance(network, kind):
        raise InputError(f"{model} is a {_kind(type(network))}, not a {_kind(kind)}")
    return network


def save(model: Model, path: str | Path) -> None:
    """Write a model, with its preprocessing, as a file that `load` opens."""
    header = {"kind": _kind(type(model)), "config": model.config()}
    write_tensors(Path(path), model.state_dict(), header)


def shipped() -> list[str]:
    return sorted(path.stem for path in ASSETS.glob("*.safetensors"))


def write_tensors(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    """Replace the file in one step, so that an interrupted write leaves the old one whole."""
    content = serialise(
        {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()},
        {"sdnlab": json.dumps({"format": FORMAT, **header})},
    )
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(content)
    draft.replace(path)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get("sdnlab", "")
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path.name} is damaged, or is not a safetensors file") from error
    try:
        header = json.loads(text)
        newer = header["format"] > FORMAT
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path.name} is a safetensors file, but not one of sdnlab's") from None
    if newer:
        raise InputError(
            f"{path.name} has format {header['format']}, and this sdnlab reads up to {FORMAT}: "
            "upgrade sdnlab"
        )
    return tensors, header


def _kind(model: type) -> str:
    for name, kind in KINDS.items():
        if issubclass(model, kind):
            return name
    raise TypeError(f"a {model.__name__} is not one of sdnlab's models")


def _locate(model: str | Path) -> Path:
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
