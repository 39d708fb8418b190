"""The model file: plain arrays and JSON in one safetensors file. Opening one runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from tocsin.errors import InputError

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]

# Names that no estimator's array can have.
_HEADER, _CHECKSUM = "tocsin header", "tocsin checksum"


def pack(header: dict[str, Any], arrays: Arrays) -> bytes:
    text = json.dumps({"format": FORMAT_VERSION, **header}, sort_keys=True)
    contents = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    contents[_HEADER] = np.frombuffer(text.encode(), np.uint8)
    return save(contents | {_CHECKSUM: _checksum(contents)})


def unpack(data: bytes, name: str | Path) -> tuple[dict[str, Any], Arrays]:
    try:
        arrays = load(data)
        checksum = arrays.pop(_CHECKSUM)
    except (SafetensorError, KeyError, TypeError):
        raise InputError(f"{name}: not a Tocsin model, or a damaged one") from None
    if not np.array_equal(checksum, _checksum(arrays)):
        raise InputError(f"{name}: the model is damaged (its checksum does not match)")
    header = json.loads(arrays.pop(_HEADER).tobytes())
    if header["format"] > FORMAT_VERSION:
        raise InputError(f"{name}: the model was saved by a newer Tocsin; upgrade to open it")
    return header, arrays


def _checksum(arrays: Arrays) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
