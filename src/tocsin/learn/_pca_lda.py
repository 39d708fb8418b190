"""Shen et al.'s PCA-LDA-BC: two projections, then naive Bayes with weighted attributes."""

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax
from sklearn.utils import gen_batches

from tocsin.kernels.thresholds import best_thresholds
from tocsin.learn._base import Classifier
from tocsin.learn._bayes import BayesLearner
from tocsin.learn._dense import DenseView
from tocsin.learn._discretiser import Discretiser
from tocsin.learn._input import Training
from tocsin.learn._parameters import check_choice, check_count, check_range

_LEADING = 3
_BLOCK = 16384

# A value this many standard deviations out is as strange as any; the limit keeps squares finite.
_FARTHEST = 1e6


class PCALDABayes(Classifier):
    """Standardise, PCA with its first three components weighted down, LDA, weighted naive Bayes.

    After Shen et al.'s PCA-LDA-BC. In the naive Bayes, each projected attribute's exponent is the
    mean of its correlation with the class and of how strongly the value seen is tied to a class.

    Parameters
    ----------
    n_components : int, optional
        The principal components kept; by default all that vary.
    n_discriminants : int, optional
        The most dimensions that LDA keeps. It never has more than classes - 1.
    bayes : {"gaussian", "bernoulli", "discrete"}
        How a projected attribute is modelled: as normal, as one bit, or by `NaiveBayes`'s bins.
    scaling : {"bins", "log", "standard"}
        What is standardised: the number of each value's bin, its logarithm, or the value itself.
    pca, lda, weighted : bool
        Turn off a step, for comparison.
    leading_weight : float
        What the first three components are multiplied by.
    shrinkage : float
        The ridge added to LDA's within-class scatter, as a share of the mean variance. At 0, LDA
        undoes `leading_weight` exactly.
    threshold : float, optional
        Where `bayes="bernoulli"` turns a value into a bit; by default, where it tells most.
    missing : {"regress", "mean"}
        A missing value is estimated from the rest of its row, or taken to be the mean.

    Attributes
    ----------
    contribution_rates_ : ndarray
        Each principal component's share of the variance.
    discriminant_rates_ : ndarray
        Each discriminant's share of the separation of the classes.
    projection_ : ndarray
        From standardised columns to the attributes that naive Bayes sees.
    correlations_ : ndarray
        Of each of those attributes with the class.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from tocsin.learn import PCALDABayes
    >>> model = PCALDABayes().fit(*load_wine(return_X_y=True))
    >>> model.projection_.shape
    (13, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        n_discriminants: int | None = 8,
        *,
        bayes: str = "gaussian",
        scaling: str = "bins",
        pca: bool = True,
        lda: bool = True,
        weighted: bool = True,
        leading_weight: float = 0.5,
        shrinkage: float = 0.01,
        threshold: float | None = None,
        missing: str = "regress",
    ):
        self.n_components = n_components
        self.n_discriminants = n_discriminants
        self.bayes = bayes
        self.scaling = scaling
        self.pca = pca
        self.lda = lda
        self.weighted = weighted
        self.leading_weight = leading_weight
        self.shrinkage = shrinkage
        self.threshold = threshold
        self.missing = missing

    def _check_parameters(self) -> None:
        check_count("n_components", self.n_components, optional=True)
        check_count("n_discriminants", self.n_discriminants, optional=True)
        check_choice("bayes", self.bayes, ("gaussian", "bernoulli", "discrete"))
        check_choice("scaling", self.scaling, ("bins", "log", "standard"))
        check_choice("missing", self.missing, ("regress", "mean"))
        check_range("leading_weight", self.leading_weight, 0, 1)
        check_range("shrinkage", self.shrinkage, 0, np.inf)

    def _fit(self, data: Training) -> None:
        is_text = self.encoding_.is_text
        self.input_bins_ = Discretiser.fit(data, is_text) if self.scaling == "bins" else None
        X = self._ranked(data.X)
        self.view_ = DenseView.fit(X, self.encoding_, data.weight, log=self.scaling == "log")
        self._fit_projection(data._replace(X=X))
        projected = data._replace(X=self._project(X))
        self._fit_normals(projected)
        self._fit_bins(projected)

    def _ranked(self, X: np.ndarray) -> np.ndarray:
        """Put the numbers of their bins in the place of numbers, if that is the scaling."""
        if (bins := self.input_bins_) is None:
            return X
        # A column that no cut divides says nothing alone, but may with others: it keeps its values.
        untouched = np.isnan(X) | (self.encoding_.is_text | (bins.n_bins < 2))
        ranked = bins.transform(X).astype(np.float32)
        np.copyto(ranked, X, where=untouched)
        return ranked

    def _scatter(self, data: Training) -> tuple[np.ndarray, np.ndarray]:
        """Set `mean_`. Give the covariance of the standardised rows, and of their class means."""
        width, members = len(self.view_.source), np.eye(len(self.classes_))
        sums, products = np.zeros((len(members), width)), np.zeros((width, width))
        for rows in gen_batches(len(data.X), _BLOCK):
            block = self.view_.transform(data.X[rows], np.float64)
            weighted = block * data.weight[rows, None]
            sums += members[data.y[rows]].T @ weighted
            products += block.T @ weighted
        sizes = np.bincount(data.y, data.weight, len(members))
        self.mean_ = sums.sum(axis=0) / sizes.sum()
        covariance = products / sizes.sum() - np.outer(self.mean_, self.mean_)
        offsets = sums[sizes > 0] / sizes[sizes > 0, None] - self.mean_
        return covariance, (offsets.T * sizes[sizes > 0]) @ offsets / sizes.sum()

    def _fit_projection(self, data: Training) -> None:
        covariance, between = self._scatter(data)
        width = len(covariance)
        self.precision_ = np.linalg.inv(covariance + 0.01 * np.eye(width))

        self.projection_ = np.eye(width)
        variances, axes = _leading_axes(covariance)
        self.contribution_rates_ = variances / variances.sum()
        if self.pca:
            self.projection_ = axes[:, : self.n_components].copy()
            self.projection_[:, :_LEADING] *= self.leading_weight

        self.discriminant_rates_ = np.empty(0)
        if self.lda and len(variances):
            within = self.projection_.T @ (covariance - between) @ self.projection_
            within += max(self.shrinkage, 1e-9) * variances.mean() * np.eye(len(within))
            between = self.projection_.T @ between @ self.projection_
            limit = min(self.n_discriminants or width, len(np.unique(data.y)) - 1)
            separation, axes = _leading_axes(between, within, limit)
            self.discriminant_rates_ = separation / separation.sum()
            self.projection_ = self.projection_ @ axes
        if not self.projection_.size:
            self.projection_ = np.zeros((width, 1))  # nothing tells the classes apart

    def _project(self, X: np.ndarray) -> np.ndarray:
        projected = np.empty((len(X), self.projection_.shape[1]), np.float32)
        for rows in gen_batches(len(X), _BLOCK):
            block = self.view_.transform(X[rows], np.float64)
            block -= self.mean_
            block.clip(-_FARTHEST, _FARTHEST, out=block)
            if (incomplete := np.isnan(X[rows]).any(axis=1)).any():
                block[incomplete] = self._fill(block[incomplete], X[rows][incomplete])
            projected[rows] = block @ self.projection_
        return projected

    def _fill(self, centred: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Estimate the cells of centred rows for which the encoded rows X have no value."""
        gaps = np.isnan(X)[:, self.view_.source]
        centred[gaps] = 0
        return _regress(centred, gaps, self.precision_) if self.missing == "regress" else centred

    def _fit_normals(self, data: Training) -> None:
        """Each projected attribute's mean and variance in each class, and its correlation."""
        n_classes = len(self.classes_)
        sizes = np.bincount(data.y, data.weight, n_classes)

        def by_class(values: np.ndarray) -> np.ndarray:
            sums = [np.bincount(data.y, data.weight * column, n_classes) for column in values.T]
            return np.column_stack(sums) / np.maximum(sizes, 1e-12)[:, None]

        self.priors_, self.means_ = sizes / sizes.sum(), by_class(data.X)
        variances = by_class((data.X - self.means_[data.y]) ** 2)
        within = self.priors_ @ variances
        between = self.priors_ @ (self.means_ - self.priors_ @ self.means_) ** 2
        self.correlations_ = np.sqrt(between / (within + between + 1e-12))
        # One row's worth of the pooled variance keeps a class of near-copies from being a spike.
        pooled = within + 1e-9 * between + 1e-12
        self.variances_ = (sizes[:, None] * variances + pooled) / (sizes[:, None] + 1)

    def _fit_bins(self, data: Training) -> None:
        """Each projected attribute's bins, and how strongly each is tied to a class."""
        n_classes, width = len(self.classes_), data.X.shape[1]
        if self.bayes == "bernoulli":
            cuts = (
                best_thresholds(*data).cut if self.threshold is None else [self.threshold] * width
            )
            self.bins_ = Discretiser.from_bounds([np.array([-np.inf, c, np.inf]) for c in cuts])
        else:
            self.bins_ = Discretiser.fit(data, np.zeros(width, bool))
        binned = data._replace(X=self.bins_.transform(data.X))
        counts = self.bins_.count(*binned, n_classes)
        self.ties_ = counts.max(axis=0) / np.maximum(counts.sum(axis=0), 1e-12)
        self.model_ = BayesLearner(self.bins_, n_classes, alpha=1.0).fit(binned)

    def _exponents(self, slots: np.ndarray) -> np.ndarray:
        """The comprehensive weighting coefficient of each value."""
        return (
            (self.correlations_ + self.ties_[slots]) / 2 if self.weighted else np.ones(slots.shape)
        )

    def _proba(self, X: np.ndarray) -> np.ndarray:
        projected = self._project(self._ranked(X))
        slots = self.bins_.transform(projected)
        exponents = self._exponents(slots)
        scores = np.full((len(X), len(self.classes_)), -np.inf)
        for entry, label in enumerate(self.model_.label):
            if self.bayes == "gaussian":
                mean, variance = self.means_[label], self.variances_[label]
                evidence = -0.5 * ((projected - mean) ** 2 / variance + np.log(variance))
            else:
                evidence = self.model_.log_likelihood[entry][slots]
            scores[:, label] = np.log(self.priors_[label]) + (exponents * evidence).sum(axis=1)
        return softmax(scores, axis=1)


def _leading_axes(
    scatter: np.ndarray, relative_to: np.ndarray | None = None, limit: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues above rounding error, largest first, and their vectors as columns."""
    if not scatter.size:
        return np.empty(0), scatter
    values, vectors = eigh(scatter, relative_to)
    kept = np.flatnonzero(values > 1e-9 * max(values[-1], 1))[::-1][:limit]
    vectors = vectors[:, kept]
    # An eigenvector's sign is arbitrary; fixing it makes fits comparable between machines.
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=0, keepdims=True), axis=0)
    return values[kept], vectors * np.sign(largest)


def _regress(rows: np.ndarray, gaps: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Fill the gaps of centred rows with their expectation, given the rest of each row.

    That minimises row' precision row. Each row has its own gaps and so its own linear system;
    conjugate gradients solve them all at once with matrix products.
    """
    residual = -(rows @ precision) * gaps
    direction, size = residual, np.einsum("ij,ij->i", residual, residual)[:, None]
    for _ in range(12):
        pushed = (direction @ precision) * gaps
        step = size / (np.einsum("ij,ij->i", direction, pushed)[:, None] + 1e-30)
        rows, residual = rows + step * direction, residual - step * pushed
        before, size = size, np.einsum("ij,ij->i", residual, residual)[:, None]
        direction = residual + size / (before + 1e-30) * direction
    return rows
