"""TrAdaBoost: boosting that fades out the source rows which contradict a labelled target."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from tocsin.errors import InputError
from tocsin.learn._benign import label_key, sounds_benign
from tocsin.learn._dense import fit_view
from tocsin.learn._input import Training, check_training, check_weights, encode_labels
from tocsin.learn._learners import Learner
from tocsin.learn._parameters import check_choice, check_count, check_range
from tocsin.learn._rows import deal_folds, merge_rows, take, thin
from tocsin.learn._transfer.base import ViewClassifier
from tocsin.learn._transfer.bat import BatSVM

_LEAST_ERROR = 1e-3  # keeps the vote of a perfect round finite
_SOURCE_WEIGHTS = (1.0, 0.25, 0.0)
_FOLDS = 5


def source_factor(n_source: int, n_rounds: int) -> float:
    """What the weight of a misclassified source row is multiplied by."""
    return float(1 / (1 + np.sqrt(2 * np.log(max(n_source, 1)) / n_rounds)))


def round_vote(error: float, n_classes: int) -> float:
    """ln((1 - e) / e), plus ln(classes - 1) as in SAMME. A round no better than chance gets 0."""
    error = float(np.clip(error, _LEAST_ERROR, 1 - _LEAST_ERROR))
    return max(0.0, float(np.log((1 - error) / error * max(n_classes - 1, 1))))


class _Round(NamedTuple):
    learner: Learner
    losses: np.ndarray  # on each target row
    error: float  # their weighted mean
    group: int
    source_share: float


class TrAdaBoost(ViewClassifier):
    """Boosting for transfer (Dai, Yang, Xue and Yu, 2007), for any number of classes and sources.

    Each round fits the base learner on both sides. Source rows that it gets wrong lose weight, and
    target rows that it gets wrong gain weight.

    Parameters
    ----------
    estimator : the base learner; by default `BatSVM`. One that takes no weights gets resamples.
    n_estimators : the number of rounds, N.
    voting : "all" rounds vote, as in the ACTrAdaBoost paper, or the "last-half", as in Dai's.
        It can be changed after fitting.
    loss : a row's loss is 1 minus the "probability" of its class, or "zero-one" as printed, under
        which a learner that fits the target perfectly stops the target's reweighting.
    source_weight : a source's starting weight, the target's being 1. "auto" picks 1, 0.25 or 0
        by cross-validation on the target, so that a misleading source is dropped.
    retune : True repeats a `BatSVM`'s search in every round; False searches once, on the target.
    max_source_rows : a larger source is thinned, sparing its rare classes; None keeps all.
    scaling : "log", "minmax" or "none", applied to the numbers of both sides together.
    random_state : seeds the samples and the base learner.

    Attributes
    ----------
    classes_ : the classes of both sides, spelt as the target spells them.
    encoding_, feature_names_in_ : the columns that it predicts on, which are the target's.
    learners_, errors_, votes_ : each round's learner, weighted loss on the target, and vote.
    source_weight_ : the starting weight that was used.
    source_shares_ : the source's share of all the weight, in each round.
    chosen_groups_ : the source that each round used, as a position among the sorted `groups`.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X, X_target = random.normal(0, 2, (200, 2)), random.normal(1, 1, (20, 2))
    >>> model = TrAdaBoost(random_state=0).fit(X, X[:, 0] > 0.5, X_target, X_target[:, 0] > 1)
    >>> model.predict([[0, 1], [2, 1]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 5,
        voting: str = "all",
        loss: str = "probability",
        source_weight: float | str = 1.0,
        retune: bool = False,
        max_source_rows: int | None = 5000,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.voting = voting
        self.loss = loss
        self.source_weight = source_weight
        self.retune = retune
        self.max_source_rows = max_source_rows
        self.scaling = scaling
        self.random_state = random_state

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        X_target: Any = None,
        y_target: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn from a labelled source and a labelled target, to predict rows like the target's.

        `groups` names each source row's source, where there are several, and `sample_weight`
        weighs the source rows. With no target this fits the base learner on the source.
        """
        self._check_parameters()
        random = check_random_state(self.random_state)
        if X_target is None:
            return self._fit_alone(X, y, y_target, sample_weight, random)
        if y is None:
            raise InputError("TrAdaBoost: needs the source's labels; ACTrAdaBoost can ask for them")
        source, target, target_labels = self._meet_labelled_target(X, X_target, y_target)
        group = encode_groups(groups, len(source))
        weight = check_weights(sample_weight, len(source))
        codes, target_codes = self._join_labels(encode_labels(y, len(source)), target_labels)
        rows = np.flatnonzero(weight)
        kept, weight = thin(codes[rows], weight[rows], self.max_source_rows, random)
        rows = rows[kept]
        labelled_target = Training(target, target_codes, np.ones(len(target)))
        base = self._base_for(labelled_target, random)
        labelled_source = Training(source[rows], codes[rows], weight)
        self._boost(base, labelled_source, group[rows], labelled_target, random)
        return self

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The predictions after each round, for a convergence curve."""
        dense = self._dense(X)
        opinions = [self._opinion(learner, dense) for learner in self.learners_]
        for n_rounds in range(1, len(opinions) + 1):
            total = np.tensordot(self._vote_shares(n_rounds), opinions[:n_rounds], axes=1)
            yield self.classes_[total.argmax(axis=1)]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_estimators", self.n_estimators)
        check_choice("voting", self.voting, ("all", "last-half"))
        check_choice("loss", self.loss, ("probability", "zero-one"))
        check_count("max_source_rows", self.max_source_rows, optional=True)
        if self.source_weight != "auto":
            check_range("source_weight", self.source_weight, 0, 1e6)

    def _fit_alone(
        self, X: Any, y: Any, y_target: Any, sample_weight: Any, random: np.random.RandomState
    ) -> Self:
        if y_target is not None:
            raise InputError("y_target: was given without X_target")
        data = check_training(self, X, y, sample_weight)
        base = self._base()
        if isinstance(base, BatSVM):
            data = merge_rows(data)  # as it would itself, but before the rows are made dense
        self.view_ = fit_view(data.X, self.encoding_, self.scaling, data.weight)
        weight = None if np.all(data.weight == 1) else data.weight
        dense = self.view_.transform(data.X)
        self.learners_ = [Learner.fit(base, dense, data.y, self.classes_, random, weight)]
        self.votes_, self.source_weight_ = np.ones(1), 1.0
        self.errors_ = self.source_shares_ = self.chosen_groups_ = np.empty(0)
        return self

    def _meet_labelled_target(
        self, X: Any, X_target: Any, y_target: Any
    ) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Both sides as dense rows, and the target's classes and codes."""
        name = type(self).__name__
        if y_target is None:
            raise InputError(f"{name}: needs labels for the target's rows; CeHTL needs none")
        domains = self._meet_target(X, X_target)
        domains.require_shared(name)
        try:
            classes, codes = encode_labels(y_target, len(domains.target.matrix))
        except ValueError as error:
            raise InputError(f"y_target: {str(error).removeprefix('y: ')}") from error
        if len(classes) < 2:
            only = classes.tolist()[0]
            raise InputError(f"{name}: the target's labels hold only one class, {only!r}")
        domains.shuffle_target(np.random.RandomState(0), codes)
        self.view_, source, target = domains.in_shared_view(self.scaling)
        return source, target, (classes, codes[domains.target_order])

    def _join_labels(self, *sides: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        """Set `classes_` from each side's (classes, codes), and give the codes among those.

        The target comes last, and its spellings are kept.
        """
        if len({classes.dtype.kind in "OU" for classes, _ in sides}) > 1:
            raise InputError("y_target: one side's labels are text and the other's are numbers")
        sides = tuple((_in_words_of(sides[-1][0], classes), codes) for classes, codes in sides)
        self.classes_ = np.unique(np.concatenate([classes for classes, _ in sides]))
        return [np.searchsorted(self.classes_, classes)[codes] for classes, codes in sides]

    def _base(self) -> Any:
        base = BatSVM() if self.estimator is None else clone(self.estimator)
        # The rows that reach it are scaled already.
        return base.set_params(scaling="none") if isinstance(base, BatSVM) else base

    def _base_for(self, target: Training, random: np.random.RandomState) -> Any:
        base = self._base()
        if not isinstance(base, BatSVM) or self.retune:
            return base
        tuned = clone(base).set_params(random_state=random).fit(target.X, target.y)
        return base.set_params(C=tuned.C_, gamma=tuned.gamma_, slope=tuned.slope_)

    def _boost(
        self,
        base: Any,
        source: Training,
        group: np.ndarray,
        target: Training,
        random: np.random.RandomState,
    ) -> None:
        # Every source starts at 1/n a row and the target at 1/m, both times m: a learner such as
        # an SVM reads the scale of its weights as well as their ratios.
        source.weight[:] *= len(target.y) / np.bincount(group, source.weight)[group]
        self.source_weight_ = self._choose_source_weight(base, source, target, random)
        source.weight[:] *= self.source_weight_
        factor = source_factor(len(source.y), self.n_estimators)
        n_classes = len(np.unique(target.y))
        rounds = []
        for _ in range(self.n_estimators):
            best = self._best_round(base, source, group, target, random)
            rounds.append(best)
            source.weight[:] *= factor ** self._losses(best.learner, source)
            target.weight[:] *= np.exp(round_vote(best.error, n_classes) * best.losses)
            scale = target.weight.mean()
            source.weight[:] /= scale
            target.weight[:] /= scale
        self.learners_ = [it.learner for it in rounds]
        self.errors_ = np.array([it.error for it in rounds])
        self.votes_ = np.array([round_vote(it.error, n_classes) for it in rounds])
        self.source_shares_ = np.array([it.source_share for it in rounds])
        self.chosen_groups_ = np.array([it.group for it in rounds])

    def _best_round(
        self,
        base: Any,
        source: Training,
        group: np.ndarray,
        target: Training,
        random: np.random.RandomState,
    ) -> _Round:
        """With several sources, each makes a candidate, and the best on the target is kept."""
        candidates = []
        for number in np.unique(group).tolist() or [0]:
            part = take(source, group == number)
            learner = self._fit_round(base, part, target, random)
            losses = self._losses(learner, target)
            error = float(np.average(losses, weights=target.weight))
            share = part.weight.sum() / (part.weight.sum() + target.weight.sum())
            candidates.append(_Round(learner, losses, error, number, share))
        return min(candidates, key=lambda candidate: candidate.error)

    def _choose_source_weight(
        self, base: Any, source: Training, target: Training, random: np.random.RandomState
    ) -> float:
        if self.source_weight != "auto":
            return float(self.source_weight)
        losses = np.zeros(len(_SOURCE_WEIGHTS))
        for held in deal_folds(target.y, _FOLDS, random):
            for at, share in enumerate(_SOURCE_WEIGHTS):
                scaled = source._replace(weight=source.weight * share)
                learner = self._fit_round(base, scaled, take(target, ~held), random)
                losses[at] += self._losses(learner, take(target, held)).sum()
        return _SOURCE_WEIGHTS[losses.argmin()]

    def _fit_round(
        self, base: Any, source: Training, target: Training, random: np.random.RandomState
    ) -> Learner:
        X, codes, weight = map(np.concatenate, zip(source, target, strict=True))
        return Learner.fit(base, X, codes, self.classes_, random, weight)

    def _opinion(self, learner: Learner, dense: np.ndarray) -> np.ndarray:
        probabilities = learner.probabilities(dense)
        if self.loss == "probability":
            return probabilities
        return np.eye(len(self.classes_))[probabilities.argmax(axis=1)]

    def _losses(self, learner: Learner, data: Training) -> np.ndarray:
        if not len(data.y):
            return np.empty(0)
        return 1 - self._opinion(learner, data.X)[np.arange(len(data.y)), data.y]

    def _vote_shares(self, n_rounds: int) -> np.ndarray:
        """Each of the first rounds' share of the vote; equal shares if none beat chance."""
        # Dai's rule counts rounds ceil(N / 2) to N, from 1.
        first = (n_rounds - 1) // 2 if self.voting == "last-half" else 0
        voters = np.arange(n_rounds) >= first
        votes = self.votes_[:n_rounds] * voters
        return votes / votes.sum() if votes.any() else voters / voters.sum()

    def _probabilities(self, dense: np.ndarray) -> np.ndarray:
        total = np.zeros((len(dense), len(self.classes_)))
        for learner, share in zip(self.learners_, self._vote_shares(len(self.votes_)), strict=True):
            if share:
                total += share * self._opinion(learner, dense)
        return total


def encode_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Each source row's position among the sorted names of the sources."""
    if groups is None:
        return np.zeros(n_rows, dtype=np.intp)
    if np.shape(groups) != (n_rows,):
        raise InputError(f"groups: must name a source for each of the {n_rows} source rows")
    return np.unique(np.asarray(groups), return_inverse=True)[1]


def _in_words_of(target: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One side says `dos` and `normal` where the other says `DoS` and `BENIGN`."""

    def key(label: Any) -> str:
        return "benign" if sounds_benign(label) else label_key(label)

    ours, theirs = classes.tolist(), target.tolist()
    words = {key(label): label for label in theirs if label not in ours}
    respelt = [label if label in theirs else words.get(key(label), label) for label in ours]
    return classes if respelt == ours else np.array(respelt, dtype=object)
