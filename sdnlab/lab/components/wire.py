"""Messages to the browser and back: JSON, with each array as base-64 32-bit numbers."""

import base64
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.measure import Measure


def numbers(values: Any) -> NDArray:
    """Return a measure's points, a tensor or nested lists, as an array."""
    values = values.points if isinstance(values, Measure) else values
    return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values)


def encode(message: object) -> str:
    return json.dumps(message, default=_packed, allow_nan=False, separators=(",", ":"))


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_unpacked, parse_constant=_refuse)


def _packed(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, Measure | Tensor | np.ndarray):
        return None  # a frame may hold things that only Python needs
    array = numbers(value)
    whole = array.dtype.kind in "biu"
    text = base64.b64encode(array.astype("<i4" if whole else "<f4").tobytes()).decode()
    return {"base64": text, "whole": whole, "shape": array.shape}


def _unpacked(fields: dict[str, Any]) -> object:
    if "base64" not in fields:
        return fields
    flat = np.frombuffer(base64.b64decode(fields["base64"]), "<i4" if fields["whole"] else "<f4")
    return flat.reshape(fields["shape"]).copy()


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is no number")
