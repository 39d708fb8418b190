"""Zhao et al.'s tasks: learn one kind of NSL-KDD attack, then detect another without labels."""

import numpy as np
import polars as pl
from sklearn.metrics import mutual_info_score

from tocsin.errors import InputError

MAIN_TASKS = (("dos", "probe"), ("dos", "r2l"), ("probe", "r2l"))

#: The paper does not name its 11. These were fixed before any was run, from the nine attack types
#: with 500 rows in KDDTrain+: a ring within DoS, a ring within Probe, and three across classes.
SUBTYPE_TASKS = (
    ("neptune", "smurf"),
    ("smurf", "back"),
    ("back", "teardrop"),
    ("teardrop", "neptune"),
    ("satan", "ipsweep"),
    ("ipsweep", "portsweep"),
    ("portsweep", "nmap"),
    ("nmap", "satan"),
    ("neptune", "satan"),
    ("smurf", "warezclient"),
    ("portsweep", "warezclient"),
)


def draw(
    X: pl.DataFrame,
    labels: np.ndarray,
    attack: str,
    random: np.random.Generator,
    share: float = 0.5,
    rows: int = 1000,
) -> tuple[pl.DataFrame, np.ndarray]:
    """Shuffled rows labelled `attack`, in the given share, and normal ones; with binary labels.

    There are fewer than `rows` where either kind runs out.
    """
    pools = [np.flatnonzero(labels == name) for name in (attack, "normal")]
    if min(map(len, pools)) < 2:
        raise InputError(f"{attack}: too few rows of it, or of normal traffic, to draw a task")
    rows = int(min(rows, len(pools[0]) / share, len(pools[1]) / (1 - share)))
    counts = round(share * rows), rows - round(share * rows)
    parts = [random.choice(pool, count, False) for pool, count in zip(pools, counts, strict=True)]
    chosen = random.permutation(np.concatenate(parts))
    return X[chosen], np.where(labels[chosen] == "normal", "normal", "attack")


def by_information_gain(X: pl.DataFrame, y: np.ndarray) -> list[str]:
    """The columns from the most informative down, with numbers cut at their deciles."""

    def gain(name: str) -> float:
        values = X[name].to_numpy()
        if X[name].dtype.is_numeric():
            values = np.searchsorted(np.quantile(values, np.linspace(0, 1, 11)), values)
        return mutual_info_score(values, y)

    return sorted(X.columns, key=gain, reverse=True)
