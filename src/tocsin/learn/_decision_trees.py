"""ID3, C4.5, and Farid et al.'s tree on rows weighted by naive Bayes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from tocsin.kernels.tables import column_names
from tocsin.learn._base import Classifier, DiscreteBayes
from tocsin.learn._bayes import BayesLearner
from tocsin.learn._discretiser import CUT_RULES, Discretiser
from tocsin.learn._input import TableInputMixin, Training, check_input, check_table
from tocsin.learn._parameters import check_choice, check_count, check_range
from tocsin.learn._rules import RulesMixin
from tocsin.learn._splits import GainRatio, Pruner, split_by_gain
from tocsin.learn._tree import Node, Reach, Split, Tree, grow


def grow_id3(
    data: Training,
    discretiser: Discretiser,
    is_text: np.ndarray,
    n_classes: int,
    max_depth: int | None = None,
) -> Tree:
    """Split by information gain until each leaf is pure or its rows are alike."""
    binned = data._replace(X=discretiser.transform(data.X))

    def choose_split(reach: Reach) -> Split | None:
        return split_by_gain(reach.of(binned), discretiser, is_text, n_classes)

    return Tree.from_root(grow(data, n_classes, choose_split, max_depth))


def weigh_by_posterior(binned: Training, learner: BayesLearner, relabel: bool) -> Training:
    """Multiply each row's weight by its highest posterior, and perhaps give it that class."""
    posterior = learner.fit(binned).posterior(binned.X)
    y = posterior.argmax(axis=1) if relabel else binned.y
    return Training(binned.X, y, binned.weight * posterior.max(axis=1))


def least_depths(tree: Tree, n_columns: int) -> np.ndarray:
    """The least depth at which a tree tests each column: 1 at the root, infinite if nowhere."""
    depths = np.full(n_columns, np.inf)
    np.minimum.at(depths, tree.column[1:], tree.depth[1:])
    return depths


class ID3(RulesMixin, Classifier):
    """An unpruned tree with a branch for each value of the column of highest information gain.

    Parameters
    ----------
    cuts : {"mdl", "boundary"}
        How numbers are discretised first; see `NaiveBayes`.
    max_depth : int, optional

    Attributes
    ----------
    tree_ : Tree

    Examples
    --------
    >>> from tocsin.learn import ID3
    >>> print(ID3().fit([["tcp"], ["tcp"], ["icmp"]], ["web", "web", "ping"]).rules())
    if x0 = tcp then web (2 of 2 rows)
    if x0 = icmp then ping (1 of 1 rows)
    """

    def __init__(self, *, cuts: str = "mdl", max_depth: int | None = None):
        self.cuts = cuts
        self.max_depth = max_depth

    def _check_parameters(self) -> None:
        check_choice("cuts", self.cuts, CUT_RULES)
        check_count("max_depth", self.max_depth, optional=True)

    def _fit(self, data: Training) -> None:
        is_text = self.encoding_.is_text
        discretiser = Discretiser.fit(data, is_text, self.cuts)
        self.tree_ = grow_id3(data, discretiser, is_text, len(self.classes_), self.max_depth)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict_proba(X)


class C45(RulesMixin, Classifier):
    """Quinlan's C4.5: gain ratio, thresholds on numbers, fractional rows, error-based pruning.

    Parameters
    ----------
    confidence : float or None
        The confidence factor of pruning; smaller prunes more. None leaves the tree unpruned.
    min_leaf : float
        A test must send this many rows down at least two branches.
    max_depth : int, optional

    Attributes
    ----------
    tree_ : Tree

    Examples
    --------
    >>> from tocsin.learn import C45
    >>> print(C45().fit([[1], [2], [3], [70], [80], [90]], list("aaabbb")).rules())
    if x0 <= 3 then a (3 of 3 rows)
    if x0 > 3 then b (3 of 3 rows)
    """

    def __init__(
        self, *, confidence: float | None = 0.25, min_leaf: float = 2, max_depth: int | None = None
    ):
        self.confidence = confidence
        self.min_leaf = min_leaf
        self.max_depth = max_depth

    def _check_parameters(self) -> None:
        if self.confidence is not None:
            check_range("confidence", self.confidence, 0, 0.5, above=True)
        check_range("min_leaf", self.min_leaf, 0, np.inf, above=True)
        check_count("max_depth", self.max_depth, optional=True)

    def _fit(self, data: Training) -> None:
        is_text, n_classes = self.encoding_.is_text, len(self.classes_)
        choose_split = GainRatio(data, is_text, n_classes, self.min_leaf)
        root = grow(data, n_classes, choose_split, self.max_depth)
        if self.confidence is not None:
            Pruner(data, n_classes, self.confidence).prune(root, Reach.root(data.weight))
        levels = {column: np.unique(data.X[:, column]) for column in np.flatnonzero(~is_text)}
        _lower_thresholds(root, levels)
        self.tree_ = Tree.from_root(root)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict_proba(X)


def _lower_thresholds(node: Node, levels: dict[Any, np.ndarray]) -> None:
    """Move each threshold down to a value that occurs in the training rows, as C4.5 does."""
    if (split := node.split) is not None and split.column in levels:
        values = levels[split.column]
        node.split = Split.at(split.column, [values[values <= split.high[0]][-1]])
    for child in node.children:
        _lower_thresholds(child, levels)


class ACDT(RulesMixin, DiscreteBayes):
    """A tree grown on rows weighted by their highest naive Bayes posterior.

    From section 3.2 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". Rows that naive Bayes is unsure of count for less in the information gain.

    Parameters
    ----------
    relabel : bool
        Also give each row its likeliest class, as the paper's attribute weighting does.
    alpha, cuts
        See `NaiveBayes`.
    max_depth : int, optional

    Attributes
    ----------
    tree_ : Tree
    discretiser_ : Discretiser
    gains_ : ndarray
        Each column's information gain at the root, in bits.

    Examples
    --------
    >>> from tocsin.learn import ACDT
    >>> ACDT().fit([["tcp"], ["tcp"], ["icmp"]], [0, 0, 1]).predict([["icmp"]])
    array([1])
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("max_depth", self.max_depth, optional=True)

    def _fit(self, data: Training) -> None:
        weighted = weigh_by_posterior(*self._discretise(data), self.relabel)
        bins, n_classes = self.discretiser_, len(self.classes_)
        self.gains_ = bins.gains(bins.count(*weighted, n_classes))
        self.tree_ = grow_id3(
            weighted._replace(X=data.X), bins, self.encoding_.is_text, n_classes, self.max_depth
        )

    def _proba(self, X: np.ndarray) -> np.ndarray:
        return self.tree_.predict_proba(X)


class AttributeWeighter(TableInputMixin, SelectorMixin, BaseEstimator):
    """Weighs each column by how early a tree tests it, and drops those that it never tests.

    From section 3.3.1 of Farid et al., "Mining Complex Network Data for Adaptive Intrusion
    Detection". The tree is an `ACDT`. `transform` keeps frames as frames, with their text.

    Parameters
    ----------
    n_attributes : int, optional
        Keep this many columns from the top of `ranking_`, in place of all that are tested.
    relabel : bool
        Give each row its likeliest class under naive Bayes first, as the paper does. The tree
        then explains naive Bayes, not the labels.
    alpha, cuts
        See `NaiveBayes`.

    Attributes
    ----------
    weights_ : ndarray
        1 / sqrt(least depth at which the column is tested), the root being 1; or 0.
    ranking_ : ndarray
        Column positions by falling weight, and among equals by information gain.
    estimator_ : ACDT

    Examples
    --------
    >>> from tocsin.learn import AttributeWeighter
    >>> AttributeWeighter().fit([["a", "x"], ["a", "y"]], [0, 1]).weights_
    array([0., 1.])
    """

    def __init__(
        self,
        n_attributes: int | None = None,
        *,
        relabel: bool = False,
        alpha: float = 0.1,
        cuts: str = "mdl",
    ):
        self.n_attributes = n_attributes
        self.relabel = relabel
        self.alpha = alpha
        self.cuts = cuts

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "AttributeWeighter":
        """Grow the tree and weigh the columns."""
        check_count("n_attributes", self.n_attributes, optional=True)
        grown = ACDT(relabel=self.relabel, alpha=self.alpha, cuts=self.cuts)
        self.estimator_ = grown.fit(X, y, sample_weight)
        validate_data(self, check_table(X), skip_check_array=True)
        self.encoding_ = grown.encoding_
        self.weights_ = least_depths(grown.tree_, self.n_features_in_) ** -0.5
        self.ranking_ = np.lexsort((-grown.gains_.round(12), -self.weights_))
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns of X."""
        check_input(self, X)
        table, kept = check_table(X), self.get_support(indices=True)
        if self.encoding_.named and column_names(table):
            return table[[self.encoding_.columns[at] for at in kept]]
        return table.iloc[:, kept] if hasattr(table, "iloc") else table[:, kept]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        # A tree without a test has no opinion, and no column at all would be of use to nobody.
        size = self.n_attributes or np.count_nonzero(self.weights_) or len(self.weights_)
        return np.isin(np.arange(len(self.weights_)), self.ranking_[:size])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
