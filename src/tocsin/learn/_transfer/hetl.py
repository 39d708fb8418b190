"""HeTL, CeHTL and HeMap: transfer between tables whose columns may differ, by pairing rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tocsin.errors import InputWarning
from tocsin.learn._benign import find_benign
from tocsin.learn._dense import fit_view
from tocsin.learn._parameters import check_choice, check_count, check_range
from tocsin.learn._rows import at_most
from tocsin.learn._transfer.correspondence import (
    match_by_centroid,
    match_by_contrast,
    principal_components,
)
from tocsin.learn._transfer.domains import Domains
from tocsin.learn._transfer.latent import PairedRows, hemap_spaces, hetl_spaces
from tocsin.learn._transfer.projection import ProjectingClassifier

_RIDGE = 0.01  # on the map from target rows to the latent space, relative to a column's variance
_MAX_PAIRS = 100_000
_LENT_SHARE = 0.4  # source rows lent to the target's side, for each row of its own
_SUSPECT_SHARE = 0.75  # of the target; more attacks than this suggest other benign traffic


@dataclass
class AffineMap:
    matrix: np.ndarray
    offset: np.ndarray

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X @ self.matrix + self.offset


class _PairingClassifier(ProjectingClassifier):
    """Pairs each source row with a target row, then finds a space in which the pairs are close."""

    n_components: int
    beta: float

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_components", self.n_components)
        check_range("beta", self.beta, 0, 1e12)

    def _align(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, target = self._pair(domains, codes, random)
        source = domains.source.matrix[rows]
        source_view = fit_view(source, domains.source.encoding, self.scaling)
        self.view_ = fit_view(target, self.encoding_, self.scaling)
        pairs = PairedRows.of(source_view.transform(source), self.view_.transform(target))
        V_S, V_T = self._spaces(pairs.source, pairs.target)
        self.projection_ = AffineMap(*pairs.target_projection(V_T, _RIDGE))
        return pairs.expand(V_S), codes[rows]

    def _pair(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions of source rows, and the encoded target row that each is paired with."""
        sizes = len(codes), len(domains.target.matrix)
        n_pairs = min(max(sizes), _MAX_PAIRS)
        source_rows, target_rows = (np.arange(n_pairs) * size // n_pairs for size in sizes)
        return source_rows, domains.target.matrix[target_rows]

    def _spaces(self, S: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class HeMap(_PairingClassifier):
    """Heterogeneous spectral mapping, the baseline that HeTL grew from.

    Its latent spaces are the top eigenvectors of one matrix built from both Gram matrices. The
    parameters and attributes are those of `HeTL`, without the ones that concern iteration.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_components: int = 20,
        beta: float = 1.0,
        shuffle: bool = True,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.beta = beta
        self.shuffle = shuffle
        self.scaling = scaling
        self.random_state = random_state

    def _spaces(self, S: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return hemap_spaces(S, T, self.n_components, self.beta)


class HeTL(_PairingClassifier):
    """Heterogeneous transfer learning (Zhao, Shetty, Pan, Kamhoua and Kwiat, 2019).

    Factorises source and target into latent rows that are drawn together pair by pair. Nothing
    tells it which rows belong together, so on a shuffled target it is near chance; `CeHTL` is the
    method to use.

    Parameters
    ----------
    estimator : the classifier fitted in the latent space; by default a linear SVM.
    n_components : k, the dimensions of the latent space.
    beta : how strongly paired rows are drawn together. Each side is scaled to a norm of 1.
    shuffle : False pairs rows in the order given, so a target sorted by label leaks its labels.
    max_iter, tol : stop after this many rounds, or when one gains less than this share.
    scaling : "log", "minmax" or "none", applied to each side's numbers on their own.
    random_state : seeds the shuffle and the base learner.

    Attributes
    ----------
    classes_ : the source's classes.
    encoding_, feature_names_in_ : the columns that it predicts on, which are the target's.
    objective_ : equation (4) at the start and after each round; empty with no target.
    n_iter_ : the length of `objective_`, and at least 1.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_components: int = 20,
        beta: float = 1.0,
        shuffle: bool = True,
        max_iter: int = 100,
        tol: float = 1e-4,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.beta = beta
        self.shuffle = shuffle
        self.max_iter = max_iter
        self.tol = tol
        self.scaling = scaling
        self.random_state = random_state

    @property
    def n_iter_(self) -> int:
        return max(1, len(self.objective_))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("max_iter", self.max_iter)
        check_range("tol", self.tol, 0, np.inf)

    def _reset(self) -> None:
        super()._reset()
        self.objective_ = np.empty(0)

    def _spaces(self, S: np.ndarray, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        V_S, V_T, curve = hetl_spaces(S, T, self.n_components, self.beta, self.max_iter, self.tol)
        self.objective_ = np.array(curve)
        return V_S, V_T


class CeHTL(HeTL):
    """Clustering-enhanced HeTL: guess each target row's class, then pair rows class by class.

    Parameters
    ----------
    correspondence : "centroid" is the paper's matching of k-means++ clusters to the nearest class.
        "contrast" is Tocsin's own: a target row is an attack if a forest can tell it from the
        source's benign rows. It needs shared columns, and gives way to "centroid" with none.
    benign_label : the source's benign class; by default found as `AdaptiveDetector` finds it.
    false_alarm_rate : the share of the source's benign rows that "contrast" would call attacks.
    share_columns : False declares that columns with the same name or position are unrelated.

    The other parameters are those of `HeTL`.

    Attributes
    ----------
    correspondence_ : the matching that was used; None with no target.
    matched_ : for each target row, the position in `classes_` that it was matched to.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> normal, flood, scan = (random.normal(at, 1, (400, 2)) for at in ([0, 0], [9, 0], [0, 9]))
    >>> X, y = np.vstack([normal[:200], flood]), ["normal"] * 200 + ["attack"] * 400
    >>> model = CeHTL(benign_label="normal", random_state=0)
    >>> model.fit(X, y, X_target=np.vstack([normal[200:], scan])).predict([[0, 0], [0, 9]]).tolist()
    ['normal', 'attack']
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        correspondence: str = "contrast",
        benign_label: Any = None,
        false_alarm_rate: float = 0.02,
        n_components: int = 20,
        beta: float = 1.0,
        share_columns: bool = True,
        shuffle: bool = True,
        max_iter: int = 100,
        tol: float = 1e-4,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            n_components=n_components,
            beta=beta,
            shuffle=shuffle,
            max_iter=max_iter,
            tol=tol,
            scaling=scaling,
            random_state=random_state,
        )
        self.correspondence = correspondence
        self.benign_label = benign_label
        self.false_alarm_rate = false_alarm_rate
        self.share_columns = share_columns

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("correspondence", self.correspondence, ("contrast", "centroid"))
        check_range("false_alarm_rate", self.false_alarm_rate, 0, 1)

    def _reset(self) -> None:
        super()._reset()
        self.correspondence_: str | None = None
        self.matched_ = np.empty(0, dtype=np.int32)

    def _pair(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        matched = self._match(domains, codes, random)
        self.matched_ = matched[np.argsort(domains.target_order)].astype(np.int32)
        paired = at_most(_MAX_PAIRS, np.arange(len(matched)), random)
        # Some source rows of each class join the target's side. Otherwise the projection would
        # forget every attack that the source knows and this target happens to lack.
        lent = np.ceil(_LENT_SHARE * len(paired) / len(self.classes_))
        source_rows, target_parts = [], []
        for code in range(len(self.classes_)):
            own = random.permutation(np.flatnonzero(codes == code))
            target = domains.target.matrix[paired[matched[paired] == code]]
            if self.correspondence_ == "contrast":
                target = np.vstack([target, domains.source_as_target(own[: int(lent)])])
            source_rows.append(np.resize(own[::-1], len(target)))
            target_parts.append(target)
        return np.concatenate(source_rows), np.vstack(target_parts)

    def _match(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> np.ndarray:
        """Each target row's guessed class. Sets `correspondence_`."""
        self.correspondence_ = self.correspondence
        if self.correspondence == "contrast" and not len(domains.target.shared):
            _warn("no column is shared, so clusters are matched by centroid; expect little")
            self.correspondence_ = "centroid"
        if self.correspondence_ == "centroid":
            source, target = self._comparable(domains)
            return match_by_centroid(source, codes, target, random)

        _, source, target = domains.in_shared_view(self.scaling)
        benign = find_benign(self.classes_.tolist(), np.bincount(codes), self.benign_label)
        matched = match_by_contrast(source, codes, target, benign, self.false_alarm_rate, random)
        if (flagged := np.mean(matched != benign)) > _SUSPECT_SHARE:
            _warn(
                f"{flagged:.0%} of the target is unlike the source's benign rows; if its "
                "benign traffic has changed, label a few rows and use ACTrAdaBoost"
            )
        return matched

    def _comparable(self, domains: Domains) -> Sequence[np.ndarray]:
        """Both sides in one space: their columns if they share all, or else their components."""
        sides = domains.source, domains.target
        if all(side.matrix.shape[1] == len(side.shared) for side in sides):
            return domains.in_shared_view(self.scaling)[1:]
        source, target = (
            fit_view(side.matrix, side.encoding, self.scaling).transform(side.matrix)
            for side in sides
        )
        return principal_components(source, target)


def _warn(message: str) -> None:
    warnings.warn(f"CeHTL: {message}", InputWarning, stacklevel=6)  # the caller of fit
