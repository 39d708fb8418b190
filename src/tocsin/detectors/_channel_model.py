"""The built-in channel model: a logistic regression on named signs."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from tocsin.detectors._channel_signs import SIGNS, has_headers, strengths
from tocsin.kernels.arrays import Numbers
from tocsin.storage import model_file

BUILT_IN = Path(__file__).with_name("channels.safetensors")


@dataclass(frozen=True)
class ChannelModel:
    """In log-odds. The first row is for channels seen as flows alone, the second for the rest."""

    weights: Numbers  # a column for each of the SIGNS
    biases: Numbers
    credits: list[str]

    def save(self, path: Path) -> None:
        header = {"signs": list(SIGNS), "credits": self.credits}
        path.write_bytes(model_file.pack(header, {"weights": self.weights, "biases": self.biases}))

    def assess(self, features: pl.DataFrame) -> tuple[Numbers, Numbers]:
        """Each channel's odds, and what each sign added to their logarithm."""
        view = has_headers(features).astype(np.intp)
        shares = strengths(features) * self.weights[view]
        return np.exp(shares.sum(axis=1) + self.biases[view]), shares


@cache
def built_in() -> ChannelModel:
    header, arrays = model_file.unpack(BUILT_IN.read_bytes(), BUILT_IN)
    order = [header["signs"].index(name) for name in SIGNS]
    return ChannelModel(arrays["weights"][:, order], arrays["biases"], header["credits"])
