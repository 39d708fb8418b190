"""The space in which the default detector compares rows: scaling, sampling and clustering."""

from dataclasses import dataclass, replace

import numpy as np

from tocsin.kernels.compiling import kernel

# Text columns count for distance through this many indicators; rarer categories share them.
_INDICATORS = 64
_ONE = 0x3F800000  # the bits of float32(1)
_OCTAVE = 2.0**23  # how far those bits move when the number doubles
_UNSEEN = np.float32(2**20)  # a code beyond the rarest category's
_KMEANS_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Space:
    """Puts each column on a log scale on which the training rows run from 0 to 1.

    Categories are numbered from the commonest down, so an unseen one lies next to the rare ones.
    """

    is_text: np.ndarray
    unit: np.ndarray  # the scale is linear below this size
    low: np.ndarray
    width: np.ndarray
    centre: np.ndarray  # of the positions; it stands in for a missing value
    spread: np.ndarray

    def __post_init__(self) -> None:
        numbers = (self.unit, self.low, self.width, self.centre, self.spread)
        if not (
            self.is_text.dtype == np.bool_
            and all(a.shape == (self.is_text.size,) for a in (self.is_text, *numbers))
            and all(a.dtype == np.float32 and np.isfinite(a).all() for a in numbers)
            and all((a > 0).all() for a in (self.unit, self.width, self.spread))
        ):
            raise ValueError("the columns' scales are not usable")

    @classmethod
    def fit(cls, matrix: np.ndarray, is_text: np.ndarray) -> "Space":
        zeros, ones = np.zeros(len(is_text), np.float32), np.ones(len(is_text), np.float32)
        ends = np.nan_to_num([np.fmin.reduce(matrix), np.fmax.reduce(matrix)])
        largest = np.abs(ends).max(axis=0)
        unit = np.where(largest > 0, np.clip(largest, 1e-20, 1), ones)
        # The scale is found in three steps, each measuring with what the last has found.
        space = cls(is_text, unit, low=zeros, width=ones, centre=zeros, spread=ones)
        low, high = space.positions(ends)
        space = replace(space, low=low, width=np.where(high > low, high - low, ones))
        sample = matrix[:: 1 + len(matrix) // 20_000]
        positions = np.ma.masked_invalid(space.positions(sample))
        centre = positions.mean(axis=0).filled(0).astype(np.float32)
        spread = np.maximum(positions.std(axis=0).filled(0), 0.05).astype(np.float32)
        return replace(space, centre=centre, spread=spread)

    def positions(self, matrix: np.ndarray) -> np.ndarray:
        """Place encoded rows. Missing values stay NaN."""
        matrix = np.ascontiguousarray(matrix, np.float32)
        if matrix.shape[1:] != self.low.shape:
            raise ValueError("the rows and the scales have different columns")
        positions = np.empty_like(matrix)
        _place(matrix, self.is_text, 1 / self.unit, self.low, 1 / self.width, positions)
        return positions

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The inverse of `positions`."""
        logs = positions.astype(np.float64) * self.width + self.low
        octaves = np.floor(np.abs(logs))
        values = np.copysign(2**octaves * (1 + np.abs(logs) - octaves) - 1, logs) * self.unit
        return np.where(self.is_text, np.rint(values), values).astype(np.float32)

    def points(self, matrix: np.ndarray, columns: np.ndarray | bool = True) -> np.ndarray:
        """Rows as points, from the chosen columns. Only points from one call can be compared.

        Two rows that differ by one spread in every column are at distance 1.
        """
        numeric = ~self.is_text & columns
        texts = [
            np.nan_to_num(matrix[:, column], nan=-2).astype(np.intp) % _INDICATORS
            for column in np.flatnonzero(self.is_text & columns)
        ]
        # Each category that is present gets the next free place.
        places = [np.cumsum(np.bincount(codes, minlength=1) > 0) for codes in texts]
        start = int(numeric.sum())
        points = np.zeros((len(matrix), start + sum(p[-1] for p in places)), np.float32)
        scale = np.float32((start + len(texts)) ** -0.5)
        numbers = ((self.positions(matrix) - self.centre) / self.spread)[:, numeric]
        numbers[np.isnan(numbers)] = 0
        points[:, :start] = np.clip(numbers, -8, 8) * scale
        for codes, place in zip(texts, places, strict=True):
            points[np.arange(len(matrix)), start - 1 + place[codes]] = scale
            start += place[-1]
        return points


@kernel
def _place(
    matrix: np.ndarray,
    is_text: np.ndarray,
    per_unit: np.ndarray,
    low: np.ndarray,
    per_width: np.ndarray,
    positions: np.ndarray,
) -> None:
    # A float's bits, read as an integer, are its logarithm, linear between powers of two. That is
    # several times faster than log(), and the same on every machine.
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            value = _UNSEEN if is_text[column] & (value < 0) else value
            bits = np.float32(abs(value) * per_unit[column] + np.float32(1)).view(np.int32)
            log = np.float32(np.int32(bits - _ONE)) * np.float32(1 / _OCTAVE)
            position = (np.copysign(log, value) - low[column]) * per_width[column]
            positions[row, column] = position if value == value else value


def draw(weight: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pick at most `size` distinct rows, favouring heavy ones, and the weight each stands for."""
    rows = np.flatnonzero(weight > 0)
    if len(rows) <= size:
        return rows, weight[rows]
    # Priority sampling: the total weight of any subset is estimated without bias.
    priority = weight[rows] / (1 - rng.random(len(rows)))
    order = np.argpartition(-priority, size)
    rows = np.sort(rows[order[:size]])
    return rows, np.maximum(weight[rows], priority[order[size]])


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", centres, centres)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return np.maximum(distances, 0, out=distances)


def gaps(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from each point to the nearest of the others."""
    return np.sqrt(squared_distances(others, points).min(axis=0, initial=np.inf))


def cluster(points: np.ndarray, weight: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Weighted k-means, seeded as k-means++ is. Gives each point's group, of at most k."""
    seeds = np.empty((0, points.shape[1]), np.float32)
    gap = np.full(len(points), np.inf)
    while len(seeds) < k and gap.max() > 3e-5:
        # Many seeds are wanted only of many points, where drawing several at once does no harm.
        chance = weight * gap if len(seeds) else weight
        new = points[draw(chance, min(1 + len(seeds) // 8, k - len(seeds)), rng)[0]]
        gap = np.minimum(gap, squared_distances(points, new).min(axis=1))
        seeds = np.vstack([seeds, new])
    for _ in range(_KMEANS_ROUNDS):
        groups = nearest(points, seeds)
        groups = np.unique(groups, return_inverse=True)[1]
        seeds = group_means(points, weight, groups)
    return groups


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The position of each point's nearest centre."""
    closeness = points @ centres.T
    closeness -= np.einsum("ij,ij->i", centres, centres) / 2
    return closeness.argmax(axis=1)


def group_means(points: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The weighted mean of each of the groups 0, 1, ..., none of which may be empty."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    shares = (weight / np.bincount(groups, weight)[groups]).astype(np.float32)
    return np.add.reduceat(points[order] * shares[order, None], starts)
