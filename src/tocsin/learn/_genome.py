"""How a row becomes a bit string: rough-set reduction, then a few genes for each attribute."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tocsin.kernels.hamming import nearest, pack
from tocsin.learn._discretiser import Discretiser, information
from tocsin.learn._input import Training
from tocsin.learn._rows import distinct, take


def rough_set_reduct(binned: Training) -> np.ndarray:
    """Columns that tell the classes apart as well as all of them do, most significant first.

    A column's significance is how far it lowers the entropy of the class within the blocks of
    rows that the columns chosen so far cannot tell apart.
    """
    n_classes = binned.y.max() + 1

    def refine(rows: Training, key: np.ndarray) -> tuple[np.ndarray, float]:
        """Each row's block by `key`, or -1 if that holds one class, and the entropy left."""
        blocks, block = np.unique(key, return_inverse=True)
        counts = np.bincount(block * n_classes + rows.y, rows.weight, len(blocks) * n_classes)
        counts = counts.reshape(-1, n_classes)
        mixed = np.count_nonzero(counts, axis=1) > 1
        return np.where(mixed[block], block, -1), information(counts[mixed]).sum()

    floor = refine(binned, distinct(binned.X)[1])[1] + 1e-9 * binned.weight.sum()
    block, entropy = refine(binned, np.zeros(len(binned.X), np.intp))
    width = int(binned.X.max()) + 1
    reduct: list[int] = []
    while entropy > floor:
        # Rows in blocks of one class, the positive region, need no further look.
        binned, block = take(binned, block >= 0), block[block >= 0]
        least, best = np.inf, None
        for column in np.setdiff1d(np.flatnonzero(np.ptp(binned.X, axis=0)), reduct):
            finer, left = refine(binned, block * width + binned.X[:, column])
            if left < least * (1 - 1e-9):
                least, best = left, (column, finer)
        if best is None:
            break
        reduct.append(best[0])
        block, entropy = best[1], least
    return np.array(reduct, np.intp)


@dataclass(frozen=True, eq=False)
class Genome:
    """The bits that each discretised value sets. Each gene belongs to one column."""

    discretiser: Discretiser
    pattern: np.ndarray
    """Packed bits, a row for each slot."""
    occupied: np.ndarray
    """For each slot, whether a training row had it."""
    gene_column: np.ndarray
    is_text: np.ndarray

    @classmethod
    def fit(
        cls, data: Training, is_text: np.ndarray, n_bits: int, coding: str, reduce: bool
    ) -> "Genome":
        """Choose at most `n_bits` genes. Every class has the same say, however rare."""
        class_weight = np.bincount(data.y, data.weight)
        share = data.weight / class_weight[data.y]
        data = data._replace(weight=share * len(share) / share.sum())
        bins = Discretiser.fit(data, is_text)
        binned = data._replace(X=bins.transform(data.X))
        table = bins.count(*binned, len(class_weight))
        columns = rough_set_reduct(binned) if reduce else np.empty(0, np.intp)
        if not len(columns):
            columns = np.argsort(-bins.gains(table).round(12), kind="stable")
        if coding == "minmax":
            bins = _percent_bins(data.X, bins, is_text)
        genes = [
            gene
            for column in columns.tolist()
            for gene in _genes_of(column, bins, table, coding, is_text[column])
        ]
        worth = np.round([gene.worth for gene in genes], 6)
        genes = [genes[at] for at in np.sort(np.argsort(-worth, kind="stable")[:n_bits])]
        # Rows that nothing tells apart still need a string: one gene, always 0.
        pattern = np.zeros((bins.n_slots, len(genes) or 1), bool)
        owners = np.zeros(len(genes) or 1, np.intp)
        for place, gene in enumerate(genes):
            pattern[bins.slots(gene.column), place], owners[place] = gene.bits, gene.column
        occupied = np.bincount(bins.transform(data.X).ravel(), minlength=bins.n_slots) > 0
        return cls(bins, pack(pattern), occupied, owners, is_text)

    @property
    def n_bits(self) -> int:
        return len(self.gene_column)

    @cached_property
    def columns(self) -> np.ndarray:
        """The columns that have genes."""
        return np.unique(self.gene_column)

    @cached_property
    def alleles(self) -> list[np.ndarray]:
        """For each of `columns`, the patterns met in training, from its lowest value up."""
        owner = self.discretiser.column
        patterns = [self.pattern[self.occupied & (owner == column)] for column in self.columns]
        return [own[np.sort(np.unique(own, axis=0, return_index=True)[1])] for own in patterns]

    def encode(self, X: np.ndarray) -> np.ndarray:
        """The bit strings of encoded rows."""
        slots = self.discretiser.transform(X)
        strings = np.zeros((len(X), self.pattern.shape[1]), np.uint64)
        for column in self.columns:
            strings |= self.pattern.take(slots[:, column], axis=0)
        return strings

    def levels(self, strings: np.ndarray) -> np.ndarray:
        """For each string and each of `columns`, which of its alleles is nearest."""
        masks = pack(self.gene_column == self.columns[:, None])
        pairs = zip(masks, self.alleles, strict=True)
        return np.column_stack([nearest(strings & mask, alleles)[0] for mask, alleles in pairs])

    def express(self, levels: np.ndarray) -> np.ndarray:
        """The inverse of `levels`."""
        strings = np.zeros((len(levels), self.pattern.shape[1]), np.uint64)
        for alleles, level in zip(self.alleles, levels.T, strict=True):
            strings |= alleles[level]
        return strings


class _Gene(NamedTuple):
    column: int
    bits: np.ndarray
    """Its value in each of the column's slots."""
    worth: float


def _genes_of(
    column: int, bins: Discretiser, table: np.ndarray, coding: str, is_text: bool
) -> list[_Gene]:
    """A column's candidates. `table` counts each class in each slot, unless coding is minmax."""
    if coding == "minmax":
        bits, worth = _binary_genes(bins.n_bins[column] + 1)
    else:
        bits, worth = (_category_genes if is_text else _cut_genes)(table[:, bins.slots(column)])
        # Every column gets its best gene before any gets a second.
        worth[np.argsort(-worth, kind="stable")[:1]] = np.inf
    return [_Gene(column, *gene) for gene in zip(bits.T, worth, strict=True)]


def _cut_genes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A gene for each cut, set above it, so that strings differ as much as their values do.

    A cut's worth is its information gain, given the better cuts. Missing counts as lowest.
    """
    worth = np.zeros(counts.shape[1] - 1)
    pending = [(0, counts.shape[1], np.inf)]
    while pending:
        start, stop, ceiling = pending.pop()
        if stop - start > 1:
            running = np.cumsum(counts[:, start:stop].T, axis=0)
            gains = _gains(running[:-1], running[-1])
            cut = start + int(gains.argmax())
            worth[cut] = min(gains.max(), ceiling)
            pending += [(start, cut + 1, worth[cut]), (cut + 1, stop, worth[cut])]
    cuts = np.flatnonzero(worth > 1e-6)
    return np.arange(counts.shape[1])[:, None] > cuts, worth[cuts]


def _category_genes(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A gene for each category, worth its information gain against the rest."""
    worth = _gains(counts.T, counts.sum(axis=1))
    slots = 1 + np.flatnonzero(counts[:, 1:].any(axis=0))
    return np.arange(counts.shape[1])[:, None] == slots, worth[slots]


def _gains(parts: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return information(whole) - information(parts) - information(np.maximum(whole - parts, 0))


def _binary_genes(n_slots: int) -> tuple[np.ndarray, np.ndarray]:
    """The digits of the bin's number in base 2, the highest first; missing counts as 0."""
    number = np.maximum(np.arange(n_slots) - 1, 0)
    places = np.arange(int(number[-1]).bit_length())[::-1]
    return (number[:, None] >> places) & 1 == 1, np.ones(len(places))


def _percent_bins(X: np.ndarray, bins: Discretiser, is_text: np.ndarray) -> Discretiser:
    """Formula (1): 100 (x - min) / (max - min), clipped and rounded."""
    lowest, highest = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
    bounds = []
    for column, (low, high) in enumerate(zip(lowest, highest, strict=True)):
        if is_text[column] or not low < high:
            bounds.append(bins.upper_bound[bins.slots(column)])
        else:
            cuts = low + (high - low) * (np.arange(100) + 0.5) / 100
            bounds.append(np.concatenate([[-np.inf], cuts, [np.inf]]))
    return Discretiser.from_bounds(bounds)
