"""What a paper prints, and the tests of whether our figures bear it out."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

#: A printed percentage counts as reached if ours is at most this many points below it.
TOLERANCE = 2.0

CLEAR_GAIN = "The gain's 95% confidence interval over the seeds (±) lies above 0."


def reaches(ours: float, printed: float) -> bool:
    return bool(ours >= printed - TOLERANCE)


class Gain(NamedTuple):
    """The mean of paired differences, and half the width of its 95% confidence interval."""

    mean: float
    noise: float

    @classmethod
    def of(cls, first: Any, second: Any) -> "Gain":
        differences = np.subtract(first, second)
        noise = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
        return cls(float(differences.mean()), float(noise))

    @property
    def is_clear(self) -> bool:
        return self.mean > self.noise

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ± {self.noise:.1f} points"


@cache
def printed(paper: str) -> dict[str, Any]:
    """The figures in a paper's tables."""
    return tomllib.loads((files(__package__) / "printed" / f"{paper}.toml").read_text("utf-8"))
