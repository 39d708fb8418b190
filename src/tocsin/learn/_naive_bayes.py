"""Naive Bayes, and Farid et al.'s clustered and boosted forms of it."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from tocsin.learn._base import DiscreteBayes
from tocsin.learn._bayes import BayesModels
from tocsin.learn._discretiser import most_alike
from tocsin.learn._input import Training
from tocsin.learn._parameters import check_choice, check_count
from tocsin.learn._rows import distinct, resample

_BLOCK_ROWS = 1024  # whose scores under all of BoostedNB's models are held at a time


class NaiveBayes(DiscreteBayes):
    """Naive Bayes on discretised columns. Missing and unseen values are left out of the product.

    Parameters
    ----------
    alpha : float
        Added to the count of every value in every class.
    cuts : {"mdl", "boundary"}
        Numbers are cut where the class changes: at every such boundary, or only at those that
        pass Fayyad and Irani's minimum description length test.

    Attributes
    ----------
    model_ : BayesModels
    discretiser_ : Discretiser

    Examples
    --------
    >>> from tocsin.learn import NaiveBayes
    >>> model = NaiveBayes(alpha=1).fit([["tcp"], ["tcp"], ["icmp"]], [0, 0, 1])
    >>> model.predict_proba([["tcp"]]).round(2)
    array([[0.82, 0.18]])
    """

    def __init__(self, *, alpha: float = 0.1, cuts: str = "mdl"):
        self.alpha = alpha
        self.cuts = cuts

    def _fit(self, data: Training) -> None:
        binned, learner = self._discretise(data)
        self.model_ = learner.fit(binned)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        return self.model_.posterior(self.discretiser_.transform(X))


class IDNBC(DiscreteBayes):
    """One naive Bayes for each cluster of similar rows.

    From section 4.1 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". Two rows are as similar as the share of their discretised values that match.

    Parameters
    ----------
    n_clusters : int
        At most this many; never more than there are distinct rows.
    max_iter : int
        The most rounds of moving each centre to its cluster's commonest values.
    alpha, cuts
        See `NaiveBayes`.
    random_state : int, RandomState or None

    Attributes
    ----------
    centres_ : ndarray
        Each cluster's commonest slot in each column.
    models_ : BayesModels
    n_iter_ : int
    discretiser_ : Discretiser

    Examples
    --------
    >>> from tocsin.learn import IDNBC
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]]
    >>> IDNBC(random_state=0).fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        n_clusters: int = 32,
        *,
        max_iter: int = 10,
        alpha: float = 0.1,
        cuts: str = "mdl",
        random_state: Any = None,
    ):
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.alpha = alpha
        self.cuts = cuts
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_clusters", self.n_clusters)
        check_count("max_iter", self.max_iter)

    def _fit(self, data: Training) -> None:
        binned, learner = self._discretise(data)
        centres = self._seeds(binned)
        cluster = most_alike(binned.X, centres)[:, 0]
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            centres = self._modes(binned, cluster, len(centres))
            before, cluster = cluster, most_alike(binned.X, centres)[:, 0]
            if np.array_equal(before, cluster):
                break
        occupied, cluster = np.unique(cluster, return_inverse=True)
        self.centres_ = centres[occupied]
        self.models_ = learner.fit(binned, cluster)

    def _modes(self, binned: Training, cluster: np.ndarray, n_clusters: int) -> np.ndarray:
        """Each cluster's commonest slot in each column."""
        table = self.discretiser_.count(binned.X, cluster, binned.weight, n_clusters)
        starts = self.discretiser_.first_slot[:-1]
        modes = [part.argmax(axis=1) for part in np.split(table, starts[1:], axis=1)]
        return (starts + np.column_stack(modes)).astype(binned.X.dtype)

    def _seeds(self, binned: Training) -> np.ndarray:
        """Draw rows that are unlike those drawn so far, as k-means++ does."""
        random = check_random_state(self.random_state)
        seeds: list[np.ndarray] = []
        distance = np.full(len(binned.X), binned.X.shape[1])
        while len(seeds) < self.n_clusters and distance.any():
            chance = binned.weight * distance**2
            seeds.append(binned.X[random.choice(len(chance), p=chance / chance.sum())])
            distance = np.minimum(distance, np.count_nonzero(seeds[-1] != binned.X, axis=1))
        return np.array(seeds)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        slots = self.discretiser_.transform(X)
        return self.models_.posterior(slots, most_alike(slots, self.centres_)[:, 0])


def boost_weights(weight: np.ndarray, right: np.ndarray, error: float) -> np.ndarray:
    """Multiply the weights of correct rows by e / (1 - e), and restore the total."""
    changed = np.where(right, weight * error / (1 - error), weight)
    return changed * (weight.sum() / changed.sum())


class BoostedNB(DiscreteBayes):
    """A vote of naive Bayes models, each fitted mostly to the mistakes of those before it.

    From section 4.2 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". `predict_proba` gives each class's share of the vote.

    Parameters
    ----------
    n_rounds : int
        The most rounds. Boosting ends early at a model that makes no mistake.
    resample : bool
        Fit each model to rows drawn by weight, as the paper does, or to the weights themselves.
    vote : {"weighted", "equal"}
        A model with error e has ln((1 - e) / e) votes, or one.
    alpha, cuts
        See `NaiveBayes`.
    random_state : int, RandomState or None

    Attributes
    ----------
    models_ : BayesModels
    errors_, votes_ : ndarray
        Each model's weighted training error, and its votes.
    discretiser_ : Discretiser

    Examples
    --------
    >>> from tocsin.learn import BoostedNB
    >>> BoostedNB(random_state=0).fit([["tcp"], ["icmp"]] * 9, [0, 1] * 9).predict([["icmp"]])
    array([1])
    """

    def __init__(
        self,
        n_rounds: int = 30,
        *,
        resample: bool = True,
        vote: str = "weighted",
        alpha: float = 0.1,
        cuts: str = "mdl",
        random_state: Any = None,
    ):
        self.n_rounds = n_rounds
        self.resample = resample
        self.vote = vote
        self.alpha = alpha
        self.cuts = cuts
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_rounds", self.n_rounds)
        check_choice("vote", self.vote, ("weighted", "equal"))

    def _fit(self, data: Training) -> None:
        random = check_random_state(self.random_state)
        binned, learner = self._discretise(data)
        weight, size = data.weight, data.weight.sum()
        models, errors = [], []
        for _ in range(self.n_rounds):
            drawn = resample(weight, size, random) if self.resample else weight
            model = learner.fit(binned._replace(weight=drawn))
            right = model.predict(binned.X) == binned.y
            error = weight[~right].sum() / size
            if error >= 0.5:
                # The update would now favour the correct rows. Start again from a fresh sample.
                if not self.resample:
                    break
                weight = data.weight
                continue
            models.append(model)
            errors.append(error)
            if error == 0:
                break
            weight = boost_weights(weight, right, error)
        if not models:
            models, errors = [learner.fit(binned)], [error]
        self.models_, self.errors_ = BayesModels.joined(models), np.array(errors)
        self.votes_ = np.ones(len(models))
        if self.vote == "weighted" and len(models) > 1:
            self.votes_ = np.log((1 - self.errors_) / np.maximum(self.errors_, 1e-10))

    def _proba(self, X: np.ndarray) -> np.ndarray:
        slots = self.discretiser_.transform(X)
        first, place = distinct(slots)
        tally = np.zeros((len(first), len(self.classes_)))
        for start in range(0, len(first), _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, len(first)))
            choices = self.models_.predict_each(slots[first[rows]])
            for choice, votes in zip(choices, self.votes_, strict=True):
                tally[rows, choice] += votes
        return (tally / self.votes_.sum())[place]
