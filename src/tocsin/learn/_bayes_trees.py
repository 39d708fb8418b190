"""Farid et al.'s trees with naive Bayes in their leaves."""

from dataclasses import replace
from typing import Any

import numpy as np

from tocsin.kernels.thresholds import best_thresholds
from tocsin.learn._base import DiscreteBayes
from tocsin.learn._bayes import BayesLearner, BayesModels
from tocsin.learn._decision_trees import grow_id3, least_depths, weigh_by_posterior
from tocsin.learn._input import Training
from tocsin.learn._parameters import check_count, check_range
from tocsin.learn._rows import first_copies, take
from tocsin.learn._rules import RulesMixin
from tocsin.learn._splits import split_by_gain
from tocsin.learn._tree import Node, Reach, Split, Tree, grow, is_mixed


def _errs(learner: BayesLearner, binned: Training) -> bool:
    """Whether naive Bayes misclassifies any of the rows that it is fitted to."""
    wrong = learner.fit(binned).predict(binned.X) != binned.y
    return bool(binned.weight[wrong].sum() >= 0.5)


class _BayesTree(RulesMixin, DiscreteBayes):
    max_depth: int | None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("max_depth", self.max_depth, optional=True)

    def _finish(self, root: Node, X: np.ndarray, binned: Training, learner: BayesLearner) -> None:
        """Fit a model wherever rows of several classes can stop: leaves, and tests of text."""
        tree = self.tree_ = Tree.from_root(root)
        can_stop = tree.is_leaf
        can_stop[tree.parent[1:][self.encoding_.is_text[tree.column[1:]]]] = True
        modelled = can_stop & is_mixed(tree.counts)
        visits = tree.descend(X, Reach.root(binned.weight))
        fitted = {at: learner.fit(reach.of(binned)) for at, reach, _ in visits if modelled[at]}
        self.node_model_ = np.full(len(modelled), -1)
        self.node_model_[list(fitted)] = np.arange(len(fitted))
        self.models_ = BayesModels.joined(list(fitted.values()) or [learner.fit(binned)])

    def _proba(self, X: np.ndarray) -> np.ndarray:
        def judge(nodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
            proba, model = self.tree_.shares(nodes), self.node_model_[nodes]
            mixed = model >= 0
            if mixed.any():
                slots = self.discretiser_.transform(X[rows[mixed]])
                proba[mixed] = self.models_.posterior(slots, model[mixed])
            return proba

        return self.tree_.predict_proba(X, judge)

    def _conclusion(self, leaf: int) -> str:
        prefix = "naive Bayes, mostly " if self.node_model_[leaf] >= 0 else ""
        return prefix + super()._conclusion(leaf)


class NBDTAID(_BayesTree):
    """Splits by information gain wherever naive Bayes errs, and keeps naive Bayes where not.

    From section 3.1 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". Of the rows with the same values one is kept, with their commonest class.

    Parameters
    ----------
    relabel : bool
        First give each row its likeliest class under naive Bayes, as the paper does. The tree
        then learns naive Bayes's mistakes, and a rare class can vanish.
    alpha, cuts
        See `NaiveBayes`. The paper has `cuts="boundary"`.
    max_depth : int, optional

    Attributes
    ----------
    tree_ : Tree
    models_ : BayesModels
    node_model_ : ndarray
        Each node's model, or -1 where one class is all there is.
    discretiser_ : Discretiser

    Examples
    --------
    >>> from tocsin.learn import NBDTAID
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]]
    >>> NBDTAID().fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        *,
        relabel: bool = False,
        alpha: float = 0.1,
        cuts: str = "mdl",
        max_depth: int | None = None,
    ):
        self.relabel = relabel
        self.alpha = alpha
        self.cuts = cuts
        self.max_depth = max_depth

    def fit(self, X: Any, y: Any) -> "NBDTAID":  # type: ignore[override]
        """Learn from labelled rows. There are no weights, since copies of a row are dropped."""
        return super().fit(X, y)

    def _fit(self, data: Training) -> None:
        # With the heaviest first, the first row of each set of equals has their commonest class.
        data = take(data, np.argsort(-data.weight, kind="stable"))
        data = take(data, first_copies(data.X))
        data.weight[:] = 1
        binned, learner = self._discretise(data)
        if self.relabel:
            binned.y[:] = data.y[:] = learner.fit(binned).predict(binned.X)
        is_text = self.encoding_.is_text

        def choose_split(reach: Reach) -> Split | None:
            here = reach.of(binned)
            if not _errs(learner, here):
                return None
            return split_by_gain(here, self.discretiser_, is_text, learner.n_classes)

        root = grow(data, learner.n_classes, choose_split, self.max_depth)
        self._finish(root, data.X, binned, learner)


class AdaptiveNBTree(_BayesTree):
    """Kohavi's NBTree with weighted rows, and with attribute weights as exponents in its leaves.

    From section 3.3 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". The weights are those of `AttributeWeighter`. A node is split if naive Bayes
    errs there and some test lowers the leave-one-out error of the models below it.

    Parameters
    ----------
    weigh_attributes : bool
        If False, every column has weight 1.
    relabel : bool
        Passed to the attribute weighting; the leaves always learn the true classes.
    min_improvement : float
        The share of a node's error that a split must remove.
    min_split : float
        The fewest rows that a node needs to be split.
    look_ahead : bool
        Where no test is useful alone but at least `min_split` rows are misclassified, go on with
        the threshold of highest gain, and keep that subtree only if it is useful as a whole.
        The paper stops there.
    alpha, cuts
        See `NaiveBayes`.
    max_depth : int, optional

    Attributes
    ----------
    attribute_weights_ : ndarray
    tree_, models_, node_model_, discretiser_
        As in `NBDTAID`.

    Examples
    --------
    >>> from tocsin.learn import AdaptiveNBTree
    >>> X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]]
    >>> AdaptiveNBTree().fit(X * 20, [0, 1, 1, 0] * 20).predict(X)
    array([0, 1, 1, 0])
    """

    def __init__(
        self,
        *,
        weigh_attributes: bool = True,
        relabel: bool = False,
        min_improvement: float = 0.05,
        min_split: float = 30,
        look_ahead: bool = True,
        alpha: float = 0.1,
        cuts: str = "mdl",
        max_depth: int | None = None,
    ):
        self.weigh_attributes = weigh_attributes
        self.relabel = relabel
        self.min_improvement = min_improvement
        self.min_split = min_split
        self.look_ahead = look_ahead
        self.alpha = alpha
        self.cuts = cuts
        self.max_depth = max_depth

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_range("min_improvement", self.min_improvement, 0, 1)
        check_range("min_split", self.min_split, 0, np.inf)

    def _fit(self, data: Training) -> None:
        binned, learner = self._discretise(data)
        weighted = weigh_by_posterior(binned, learner, self.relabel)._replace(X=data.X)
        self.attribute_weights_ = self._weigh_attributes(weighted)
        learner = replace(learner, exponents=self.attribute_weights_)
        data = data._replace(weight=weighted.weight)
        # Columns of no weight add nothing to any score, so they need not be counted.
        kept = np.flatnonzero(self.attribute_weights_)
        binned = data._replace(X=np.ascontiguousarray(binned.X[:, kept]))

        def choose_split(reach: Reach) -> Split | None:
            return self._most_useful_split(reach.of(data), reach.of(binned), kept, learner)

        def prune(node: Node, reach: Reach) -> float:
            errors = (1 - learner.accuracy_left_out(reach.of(binned))) * reach.weight.sum()
            if node.split is not None:
                below = sum(map(prune, node.children, node.split.divide(data.X, reach)[0]))
                if below < errors * (1 - self.min_improvement):
                    return below
                node.split, node.children = None, []
            return errors

        root = grow(data, learner.n_classes, choose_split, self.max_depth)
        if self.look_ahead:
            prune(root, Reach.root(data.weight))
        self._finish(root, data.X, binned, learner)

    def _weigh_attributes(self, weighted: Training) -> np.ndarray:
        if self.weigh_attributes:
            is_text, n_classes = self.encoding_.is_text, len(self.classes_)
            tree = grow_id3(weighted, self.discretiser_, is_text, n_classes)
            if not tree.is_leaf[0]:
                return least_depths(tree, self.n_features_in_) ** -0.5
        return np.ones(self.n_features_in_)

    def _most_useful_split(
        self, here: Training, binned: Training, columns: np.ndarray, learner: BayesLearner
    ) -> Split | None:
        size = here.weight.sum()
        if size < self.min_split or not _errs(learner, binned):
            return None
        is_text = self.encoding_.is_text[columns]
        numeric = columns[~is_text]
        found = best_thresholds(here.X[:, numeric], here.y, here.weight)
        splits = [Split.by_category(column, here.X[:, column]) for column in columns[is_text]]
        for at in np.flatnonzero(np.isfinite(found.gain)):
            splits.append(Split.at(numeric[at], [found.cut[at]]))

        error = 1 - learner.accuracy_left_out(binned)
        best, error_to_beat = None, error * (1 - self.min_improvement)
        for split in splits:
            if len(split.high) > 1:
                error_below = 1 - learner.accuracy_left_out(binned, _branches(split, here))
                if error_below < error_to_beat - 1e-12:
                    best, error_to_beat = split, error_below

        if best is None and self.look_ahead and error * size >= self.min_split and len(numeric):
            # On noise every cut gains a little; it must pay for itself and for each class's share.
            at = found.gain.argmax()
            if found.gain[at] * size > (1 + learner.n_classes) * np.log2(size):
                return Split.at(numeric[at], [found.cut[at]])
        return best


def _branches(split: Split, data: Training) -> np.ndarray:
    """Each row's branch while tests are compared: a row without a value joins the largest."""
    branch = split.branch(data.X[:, split.column])
    branch[branch < 0] = np.bincount(branch + 1, data.weight)[1:].argmax()
    return branch
