"""The models that labs show: shipped, given from Python, or trained or dropped by a visitor.

A visitor's are kept in memory, under keys that cannot be guessed. A link holds the key of a model
alone. What it was trained on has another key, which only its owner's tab holds. A room's models are
in the store too. No other model is ever there, and no model's data.
"""

import copy
import hashlib
import io
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor
from tornado.process import task_id

from sdnlab.data.clouds import Clouds
from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.lab.concurrency import exchange, store
from sdnlab.lab.settings import Settings
from sdnlab.models import (
    Autoencoder,
    Classifier,
    FlockPredictor,
    Generator,
    LearntFlow,
    LearntMotion,
    Model,
    load,
)
from sdnlab.models.checkpoint import from_bytes, kind_of, to_bytes
from sdnlab.models.encoder import Encoder

MAX_MODELS = 100
MAX_BYTES = 4 << 20
"""Of a dropped model. The largest that is shipped has a third of this."""

MAX_DIMENSION = 256


_MAX_WIDTH, _MAX_DEPTH = 4096, 8
_CLOUDS = "points", "weights", "offsets", "labels"


@dataclass(frozen=True, eq=False)
class StoredModel:
    model: Model
    examples: Clouds | None = None
    """Some of its validation clouds, and the names of their classes."""
    classes: Sequence[str] = ()
    tracks: Tracks | None = None
    """Those that a law of motion was learnt from."""
    snapshots: Tensor | None = None
    """Some rows of those that a flow was learnt from, to show in place of its `examples`."""
    is_private: bool = False
    """Whether that data is a visitor's own, which no link may give."""
    upload: tuple[str, Mapping[str, Any]] | None = None
    """The browser's key for the file of that data, and the options with which it was read."""

    @cached_property
    def key(self) -> str:
        """The key of the model's file."""
        return key_of(to_bytes(self.model))

    def data_as_bytes(self) -> bytes:
        """Return the examples, their classes and the snapshots, for another process."""
        arrays: dict[str, Any] = {"key": np.array(self.key), "classes": np.array(self.classes, str)}
        if self.examples is not None:
            arrays |= {name: getattr(self.examples, name) for name in _CLOUDS}
        if self.snapshots is not None:
            arrays["snapshots"] = self.snapshots.numpy(force=True)
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def with_data(cls, model: Model, arrays: Mapping[str, NDArray], *, is_private: bool) -> Self:
        """Return a model with the arrays that `data_as_bytes` wrote, if there are any."""
        clouds: dict[str, Any] = {name: arrays[name] for name in _CLOUDS if name in arrays}
        rows = torch.from_numpy(arrays["snapshots"]) if "snapshots" in arrays else None
        classes = [*map(str, arrays.get("classes", ()))]
        return cls(
            model,
            Clouds(**clouds) if clouds else None,
            classes,
            snapshots=rows,
            is_private=is_private,
        )


ModelTypes = type[Model] | tuple[type[Model], ...]


_models: LRUCache[str, StoredModel] = LRUCache(MAX_MODELS)
_private: LRUCache[str, StoredModel] = LRUCache(MAX_MODELS)
_lock = threading.Lock()

shipped = cache(load)


def put(entry: StoredModel, key: str = "") -> str:
    """Return the model's key, which gives no private data. The least lately used makes room."""
    key = key or secrets.token_urlsafe(16)
    with _lock:
        _models[key] = StoredModel(entry.model) if entry.is_private else entry
    if task_id() is not None:
        exchange.write("models", key, to_bytes(entry.model))
        if not entry.is_private:
            exchange.try_write("public data", key, entry.data_as_bytes(), is_private=False)
    return key


def _read_arrays(kind: str, key: str) -> Mapping[str, NDArray]:
    return np.load(io.BytesIO(file)) if (file := exchange.read(kind, key)) else {}


def store_for(room: str, key: str, file: bytes) -> None:
    """Put a model's file in the store, for as long as a room is there and uses it."""
    store.query("insert or ignore into models values (?, ?, ?)", room, key, file)


def file_of(key: str) -> bytes:
    """Return the file of a model that the server keeps."""
    return _stored(key) or to_bytes(get(key).model)


def _stored(key: str) -> bytes:
    if file := exchange.read("models", key):
        return file
    rows = store.query("select content from models where key = ?", key)
    return rows[0][0] if rows else b""


def put_back(model: Model, key: str) -> None:
    """Keep a model that came back from a browser, unless the server still has it with its data."""
    entry = StoredModel.with_data(model, _read_arrays("public data", key), is_private=False)
    with _lock:
        _models.setdefault(key, entry)


def put_private(entry: StoredModel) -> str:
    """Keep a model's data, and return a key that must never be part of a link."""
    key = secrets.token_urlsafe(16)
    with _lock:
        _private[key] = entry
    if task_id() is not None:
        exchange.try_write("private data", key, entry.data_as_bytes(), is_private=True)
    return key


def get_private(key: str) -> StoredModel | None:
    with _lock:
        entry = _private.get(key)
    if entry is None and (arrays := _read_arrays("private data", key)):
        with suppress(InputError):  # its model has made room for others
            entry = StoredModel.with_data(get(str(arrays["key"])).model, arrays, is_private=True)
            with _lock:
                _private[key] = entry
    return entry


def link_to(entry: StoredModel) -> str:
    """Keep the model, and give the query of the lab that shows it."""
    return f"?lab={lab_of(entry.model)}&trained={put(entry, entry.key)}"


def shown_by(state: Settings, kind: ModelTypes, usual: str) -> Any:
    """Return the lab's own model if it has one, and else the shipped one of that name."""
    if state.trained:
        return get(state.trained, kind).model
    return shipped(usual) if state.network is None else state.network


def own(state: Settings) -> StoredModel | None:
    """Return the lab's own model, with its data if this visitor may see that."""
    if state.trained:
        entry, private = get(state.trained), state.training_data
        is_its = private and (private.model is entry.model or private.key == state.trained)
        return private if is_its else entry
    return None if state.network is None else StoredModel(state.network)


def private_copy(model: object, kind: ModelTypes | None) -> Model:
    """Return a copy of a model from Python, which may go on training, or live on a card."""
    if not isinstance(model, kind or Model):
        kinds = kind if isinstance(kind, tuple) else [kind] if kind and kind is not Model else []
        wanted = " or ".join(f"a {kind_of(each)}" for each in kinds) or "one of sdnlab's models"
        raise InputError(f"this lab shows {wanted}, not a {type(model).__name__}")
    return copy.deepcopy(model).cpu().eval()


def get(key: str, kind: ModelTypes | None = None) -> StoredModel:
    with _lock:
        entry = _models.get(key)
    if entry is None:
        if not (file := _stored(key)):
            raise InputError("The server no longer has that model. Drop its file here again.")
        put_back(from_bytes(file, "the stored model"), key)
        return get(key, kind)
    if kind and not isinstance(entry.model, kind):
        raise InputError(f"That model is a {kind_of(type(entry.model))}, for another lab.")
    return entry


def key_of(content: bytes) -> str:
    """Return the key of a model's file, which is the same after a restart of the server."""
    return hashlib.sha256(content).hexdigest()[:32]


def dropped(content: bytes, name: str) -> Model:
    """Return a visitor's checkpoint, if it is small enough to answer at once."""
    if len(content) > MAX_BYTES:
        raise InputError(f"the lab takes models of up to {MAX_BYTES >> 20} MB")
    model = from_bytes(content, name)
    widest = max(max(tensor.shape, default=0) for tensor in model.parameters())
    layers = (
        model.architecture.widths if isinstance(model, Encoder) else getattr(model, "widths", ())
    )
    is_stack = isinstance(model, Encoder) and model.architecture.layers  # it has its own limits
    deep = (len(layers) > _MAX_DEPTH and not is_stack) or len(
        list(model.modules())
    ) > 20 * _MAX_DEPTH
    deep |= isinstance(model, LearntFlow) and len(model.reaches) > _MAX_DEPTH
    if deep or widest > _MAX_WIDTH or model.dimension > MAX_DIMENSION:
        raise InputError("the model is too large for the lab; the commands can run it")
    return model


def lab_of(model: Model) -> str:
    """Return the lab that shows a model. Train takes every kind that no other does."""
    match model:
        case Classifier(dimension=2 | 3):
            return "classify"
        case Autoencoder(dimension=2, latent=2):
            return "manifold"
        case Generator(dimension=2) if model.latent > 1:
            return "manifold"
        case FlockPredictor() | LearntMotion():
            return "flock"
        case LearntFlow():
            return "flow"
    return "train"
