"""Farid et al.'s bagging of ID3, naive Bayes and nearest neighbours, for streams."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tocsin.learn._base import DiscreteBayes
from tocsin.learn._bayes import BayesLearner, BayesModels
from tocsin.learn._decision_trees import grow_id3
from tocsin.learn._discretiser import Discretiser, most_alike
from tocsin.learn._input import Training
from tocsin.learn._parameters import check_choice, check_count, draw_seed
from tocsin.learn._rows import distinct, resample, sample_sparing_rare, take
from tocsin.learn._tree import Tree


@dataclass
class Committee:
    """The three classifiers learnt from one bootstrap sample."""

    discretiser: Discretiser
    tree: Tree
    bayes: BayesModels
    neighbours: np.ndarray
    """Discretised training rows."""
    neighbour_labels: np.ndarray
    n_neighbors: int
    classes: np.ndarray
    """The place in the ensemble's `classes_` of each class that these three know."""
    accuracy: np.ndarray
    """Of ID3, naive Bayes and the neighbours: the weights of their votes."""

    def votes(self, X: np.ndarray) -> np.ndarray:
        """The class that each of the three gives each row, shape (3, rows)."""
        slots = self.discretiser.transform(X)
        first, place = distinct(slots)
        nearest = self.neighbour_labels[most_alike(slots[first], self.neighbours, self.n_neighbors)]
        # The nearest neighbour of the commonest class speaks, which also settles ties.
        support = np.column_stack([(nearest == label[:, None]).sum(axis=1) for label in nearest.T])
        by_neighbours = nearest[np.arange(len(first)), support.argmax(axis=1)]
        by_tree = self.tree.predict_proba(X).argmax(axis=1)
        return self.classes[np.array([by_tree, self.bayes.predict(slots), by_neighbours[place]])]

    def weigh(self, data: Training) -> None:
        """Set the weights of the votes to their accuracy on some rows."""
        self.accuracy = (self.votes(data.X) == data.y) @ data.weight / data.weight.sum()


class HybridBagging(DiscreteBayes):
    """ID3, naive Bayes and nearest neighbours on bootstrap samples, voting by their accuracy.

    From section 4.3 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". `predict_proba` gives each class's share of the vote.

    Parameters
    ----------
    n_rounds : int
        The bootstrap samples drawn from each batch. Each yields a committee of three.
    weigh_on : {"out-of-bag", "training"}
        The rows on which accuracy is measured. The paper uses the sample itself, where an
        unpruned tree and the neighbours are always nearly perfect.
    n_neighbors : int
        Neighbours are the rows with the most matching discretised values, as in `IDNBC`.
    max_neighbor_rows : int
        The most rows that a committee keeps to search for neighbours. Rare classes stay whole.
    max_committees : int
        How many `partial_fit` keeps. Those least accurate on the newest batch go first.
    alpha, cuts
        See `NaiveBayes`.
    random_state : int, RandomState or None

    Attributes
    ----------
    committees_ : list of Committee

    Examples
    --------
    >>> from tocsin.learn import HybridBagging
    >>> model = HybridBagging(random_state=0).fit([["tcp"], ["udp"]] * 9, ["web", "dns"] * 9)
    >>> model.partial_fit([["tcp"], ["icmp"]] * 9, ["web", "ping"] * 9).predict([["icmp"]])
    array(['ping'], dtype='<U4')
    """

    committees_: list[Committee]
    keeps_training_rows = True

    def __init__(
        self,
        n_rounds: int = 3,
        *,
        weigh_on: str = "out-of-bag",
        n_neighbors: int = 3,
        max_neighbor_rows: int = 10_000,
        max_committees: int = 12,
        alpha: float = 0.1,
        cuts: str = "mdl",
        random_state: Any = None,
    ):
        self.n_rounds = n_rounds
        self.weigh_on = weigh_on
        self.n_neighbors = n_neighbors
        self.max_neighbor_rows = max_neighbor_rows
        self.max_committees = max_committees
        self.alpha = alpha
        self.cuts = cuts
        self.random_state = random_state

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> "HybridBagging":
        """Add committees for a batch, and weigh the older ones by their accuracy on it.

        A batch may bring new classes and new categories.
        """
        data, moved = self._next_batch(X, y, classes, sample_weight)
        if not hasattr(self, "committees_"):
            self._fit(data)
            return self
        for committee in self.committees_:
            committee.classes = moved[committee.classes]
            committee.weigh(data)
        # The sort is stable and the newest come first, so among equals the oldest go.
        self.committees_.sort(key=lambda committee: -committee.accuracy.mean())
        room = max(self.max_committees - self.n_rounds, 0)
        self.committees_ = self._convene(data) + self.committees_[:room]
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("n_rounds", "n_neighbors", "max_neighbor_rows", "max_committees"):
            check_count(name, getattr(self, name))
        check_choice("weigh_on", self.weigh_on, ("out-of-bag", "training"))

    def _fit(self, data: Training) -> None:
        self._random = np.random.RandomState(draw_seed(self.random_state))
        self.committees_ = self._convene(data)

    def _convene(self, data: Training) -> list[Committee]:
        is_text, n_classes = self.encoding_.is_text, len(self.classes_)
        discretiser = Discretiser.fit(data, is_text, self.cuts)
        learner = BayesLearner(discretiser, n_classes, self.alpha)
        committees = []
        for _ in range(self.n_rounds):
            drawn = resample(data.weight, data.weight.sum(), self._random)
            bag = take(data._replace(weight=drawn), drawn > 0)
            binned = bag._replace(X=discretiser.transform(bag.X))
            kept = sample_sparing_rare(bag.y, self.max_neighbor_rows, self._random)
            committee = Committee(
                discretiser,
                grow_id3(bag, discretiser, is_text, n_classes),
                learner.fit(binned),
                binned.X[kept],
                binned.y[kept],
                self.n_neighbors,
                classes=np.arange(n_classes),
                accuracy=np.ones(3),
            )
            out_of_bag = self.weigh_on == "out-of-bag" and not drawn.all()
            committee.weigh(take(data, drawn == 0) if out_of_bag else bag)
            committees.append(committee)
        return committees

    def _proba(self, X: np.ndarray) -> np.ndarray:
        first, place = distinct(X)
        X, rows = X[first], np.arange(len(first))
        tally = np.zeros((len(X), len(self.classes_)))
        possible = np.zeros(len(self.classes_))
        for committee in self.committees_:
            weights = np.maximum(committee.accuracy, 1e-9)
            possible[committee.classes[committee.tree.counts[0] > 0]] += weights.sum()
            for vote, weight in zip(committee.votes(X), weights, strict=True):
                tally[rows, vote] += weight
        # In a stream, committees that never saw a class must not outvote those that did.
        tally /= np.where(possible > 0, possible, 1)
        return (tally / tally.sum(axis=1, keepdims=True))[place]
