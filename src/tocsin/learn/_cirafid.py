"""CIRAFID: a random forest over antibodies, with more of them bred for the rare classes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from tocsin.kernels.hamming import nearest, unpack
from tocsin.learn._base import Classifier
from tocsin.learn._immune import ImmuneMixin
from tocsin.learn._input import Training, check_input, check_weights
from tocsin.learn._parameters import check_count, check_range
from tocsin.learn._rows import distinct, merge_rows, within_class_cap
from tocsin.learn._sklearn_trees import export_trees, fit_tree

# Unlabelled traffic is learnt from only if this share of the trees agrees on its class.
_SURE_VOTE = 0.9

# A share of a small set would leave a tree too little to learn from.
_LEAST_DRAWS = 1000

_BLOCK_ROWS = 16_384  # unpacked at a time


class Antibodies(NamedTuple):
    """The paper's definition 2, an entry for each antibody."""

    bits: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    """How many rows had this bit string and class; 1 if it was bred."""
    age: np.ndarray
    """Batches since it was made or last matched."""
    matches: np.ndarray
    """Rows of later batches that it matched."""
    bred: np.ndarray

    @classmethod
    def new(cls, data: Training, bred: bool) -> "Antibodies":
        size = len(data.y)
        return cls(*data, np.zeros(size, np.int64), np.zeros(size), np.full(size, bred))

    def take(self, which: np.ndarray) -> "Antibodies":
        return Antibodies(*(values[which] for values in self))

    def plus(self, others: "Antibodies") -> "Antibodies":
        return Antibodies(*map(np.concatenate, zip(self, others, strict=True)))


class CIRAFID(ImmuneMixin, Classifier):
    """A random forest over bit strings, with vaccinated antibodies bred for the rare classes.

    From "Intrusion detection model based on coordinative immune and random antibody forest".
    `predict_proba` gives each class's share of the trees' votes.

    Parameters
    ----------
    n_trees : int
    vaccinate : bool
        If False, weak antibodies are deleted without being inoculated: the paper's RAFID.
    n_antibodies : int
        Smaller classes are bred up to this size, or to that of the largest class if it is less.
    n_bits : int
        The most bits in a string.
    coding : {"cuts", "minmax"}
        A bit for each of the most informative thresholds and categories; or, as in the paper,
        each value scaled to 0-100 and written in base 2.
    reduce : bool
        Keep only the columns of a rough-set reduct, as the paper does. That is enough to tell
        the training rows apart, but leaves a forest little to choose from.
    radius : float or int
        The share of its bits, or how many out of `n_bits`, in which an antibody must equal an
        antigen to match it.
    n_generations : int
        The most rounds of breeding. A class can triple in each.
    mutation : float
        The standard deviation of a mutation, as a share of the attribute's levels.
    n_vaccines : int
        For each class and generation, each from its own neighbourhood.
    elite : float
        The share of the antibodies, the fittest, from which a vaccine is extracted.
    certainty : float
        A vaccine's bit is 1 above this mean, 0 below 1 minus it, and otherwise a wildcard.
    max_samples : float
        The share of the antibodies that each tree draws, though at least 1,000 if there are.
    capacity : int
        The most antibodies kept. The oldest and least matched of the largest classes go first.
    random_state : int, RandomState or None

    Attributes
    ----------
    genome_ : Genome
        Its `columns` are those that have genes.
    antibodies_ : Antibodies
    vaccine_effect_ : ndarray
        For each class, the gain in affinity from its vaccines, by eq. (5).
    forest_ : Trees
    leaf_votes_ : ndarray

    Examples
    --------
    >>> from tocsin.learn import CIRAFID
    >>> X, y = [["tcp", 500], ["icmp", 64]] * 20, ["web", "ping"] * 20
    >>> CIRAFID(random_state=0).fit(X, y).predict([["icmp", 70]])
    array(['ping'], dtype='<U4')
    """

    keeps_training_rows = True

    def __init__(
        self,
        n_trees: int = 100,
        *,
        vaccinate: bool = True,
        n_antibodies: int = 2000,
        n_bits: int = 256,
        coding: str = "cuts",
        reduce: bool = False,
        radius: float = 0.85,
        n_generations: int = 8,
        mutation: float = 0.05,
        n_vaccines: int = 4,
        elite: float = 0.2,
        certainty: float = 0.8,
        max_samples: float = 1.0,
        capacity: int = 100_000,
        random_state: Any = None,
    ):
        self.n_trees = n_trees
        self.vaccinate = vaccinate
        self.n_antibodies = n_antibodies
        self.n_bits = n_bits
        self.coding = coding
        self.reduce = reduce
        self.radius = radius
        self.n_generations = n_generations
        self.mutation = mutation
        self.n_vaccines = n_vaccines
        self.elite = elite
        self.certainty = certainty
        self.max_samples = max_samples
        self.capacity = capacity
        self.random_state = random_state

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> "CIRAFID":
        """Update the antibody sets from a batch, which may bring new classes; regrow the forest.

        Without `y`, only rows that match an antibody, and on whose class it and nearly all the
        trees agree, are learnt from. The genes stay those chosen on the first batch.
        """
        if not hasattr(self, "antibodies_"):
            self._fit(self._next_batch(X, y, classes, sample_weight)[0])
            return self
        if y is None:
            y, sure = self._recognise(check_input(self, X))
            sample_weight = sure * check_weights(sample_weight, len(sure))
            if not sure.any():
                return self
        data, moved = self._next_batch(X, y, classes, sample_weight)
        known = self.antibodies_._replace(label=moved[self.antibodies_.label])
        self._mature(self._expose(known, self._antigens(data)))
        return self

    def _check_parameters(self) -> None:
        self._check_immune_parameters()
        check_count("n_trees", self.n_trees)
        check_count("capacity", self.capacity)
        check_range("max_samples", self.max_samples, 0, 1, above=True)

    def _fit(self, data: Training) -> None:
        self._begin(data, self.encoding_.is_text)
        self._mature(Antibodies.new(self._antigens(data), bred=False))

    def _antigens(self, data: Training) -> Training:
        return merge_rows(data._replace(X=self.genome_.encode(data.X)))

    def _recognise(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's predicted class, and whether that is sure enough to learn from."""
        votes = self._proba(X)
        label = votes.argmax(axis=1)
        closest, distance = nearest(self.genome_.encode(X), self.antibodies_.bits)
        matched = distance <= self.tolerance(self.genome_)
        agreed = (self.antibodies_.label[closest] == label) & (votes.max(axis=1) >= _SURE_VOTE)
        return self.classes_[label], matched & agreed

    def _expose(self, known: Antibodies, antigens: Training) -> Antibodies:
        """Age the antibodies, credit those that match, and add the antigens not yet among them."""
        closest, distance = nearest(antigens.X, known.bits)
        matched = distance <= self.tolerance(self.genome_)
        right = known.label[closest] == antigens.y
        hits = np.bincount(closest, antigens.weight * (matched & right), len(known.label))
        known = known._replace(
            age=np.where(hits > 0, 0, known.age + 1), matches=known.matches + hits
        )
        # A bred antibody was a guess, and gives way to traffic that contradicts or confirms it.
        tested = closest[(matched & ~right) | (distance == 0)]
        known = known.take(~(known.bred & np.isin(np.arange(len(hits)), tested)))

        both = known.plus(Antibodies.new(antigens, bred=False))
        place = distinct(np.column_stack([both.bits, both.label.astype(np.uint64)]))[1]
        merged = both.take(np.unique(place, return_index=True)[1])
        merged.weight[:] = np.bincount(place, both.weight)
        merged.age[place[len(known.label) :]] = 0
        return merged

    def _mature(self, antibodies: Antibodies) -> None:
        order = np.lexsort((-antibodies.weight, -antibodies.matches, antibodies.age))
        antibodies = antibodies.take(
            order[within_class_cap(antibodies.label[order], self.capacity)]
        )
        bits, label = self._breed(
            antibodies.bits, antibodies.label, antibodies.bred, len(self.classes_)
        )
        young = Antibodies.new(Training(bits, label, np.ones(len(label))), bred=True)
        self.antibodies_ = antibodies.plus(young)
        self._grow_forest(self.antibodies_)

    def _grow_forest(self, antibodies: Antibodies) -> None:
        """Algorithm 2: each tree learns from antibodies drawn with replacement."""
        size = len(antibodies.label)
        n_draws = max(round(self.max_samples * size), min(size, _LEAST_DRAWS))
        classes, one_of_each = np.unique(antibodies.label, return_index=True)
        trees = []
        for _ in range(self.n_trees):
            times = np.bincount(self._random.randint(size, size=n_draws), minlength=size)
            # Rows of no weight change nothing, but make every tree list the same classes.
            rows = np.union1d(np.flatnonzero(times), one_of_each)
            sample = antibodies.take(rows)
            genes = np.asfortranarray(unpack(sample.bits, self.genome_.n_bits))
            tree = DecisionTreeClassifier(max_features="sqrt", random_state=self._random)
            trees.append(fit_tree(tree, genes, sample.label, times[rows] * sample.weight))
        self.forest_, shares = export_trees(trees)
        self.leaf_votes_ = classes[shares.argmax(axis=1)]

    def _proba(self, X: np.ndarray) -> np.ndarray:
        strings = self.genome_.encode(X)
        first, place = distinct(strings)
        ballots = np.eye(len(self.classes_), dtype=np.float32)[self.leaf_votes_]
        tally = np.vstack(
            [
                self.forest_.total(unpack(strings[first[rows]], self.genome_.n_bits), ballots)
                for rows in gen_batches(len(first), _BLOCK_ROWS)
            ]
        )
        return (tally.astype(np.float64) / len(self.forest_.roots))[place]
