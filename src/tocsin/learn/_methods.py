"""The names that `--method` accepts, and the estimator behind each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tocsin import learn
from tocsin.errors import InputError


@dataclass(frozen=True)
class Method:
    """What a front end must know of a method before it builds one."""

    estimator: str  # its name in tocsin.learn
    summary: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    takes_target: bool = False  # fit accepts X_target and y_target
    needs_target_labels: bool = False  # X_target is refused without y_target
    takes_other_columns: bool = False  # the target need share no column with the source
    takes_oracle: bool = False  # fit accepts oracle= in place of y


DEFAULT_METHOD = "adaptive"

METHODS = {
    "adaptive": Method("AdaptiveDetector", "Trees for known attacks, distance for unknown ones"),
    "nbdtaid": Method("NBDTAID", "A tree that splits where naive Bayes errs"),
    "acdt": Method("ACDT", "A tree on rows weighted by their naive Bayes posterior"),
    "nbtree": Method("AdaptiveNBTree", "A tree with attribute-weighted naive Bayes leaves"),
    "idnbc": Method("IDNBC", "One naive Bayes for each cluster of similar rows"),
    "boosted-nb": Method("BoostedNB", "Boosted naive Bayes"),
    "bagging": Method("HybridBagging", "Bagged ID3, naive Bayes and nearest neighbours"),
    "nb": Method("NaiveBayes", "Naive Bayes"),
    "id3": Method("ID3", "A tree split by information gain"),
    "c45": Method("C45", "A pruned tree split by gain ratio"),
    "knn": Method("TableClassifier", "Five nearest neighbours", {"estimator": "knn"}),
    "svm": Method("TableClassifier", "A support vector machine", {"estimator": "svm"}),
    "mlp": Method("TableClassifier", "A neural network", {"estimator": "mlp"}),
    "forest": Method("TableClassifier", "A random forest", {"estimator": "forest"}),
    "pca-lda-bayes": Method("PCALDABayes", "Weighted naive Bayes after PCA and LDA"),
    "cirafid": Method("CIRAFID", "A forest over vaccinated immune antibodies"),
    "rafid": Method("CIRAFID", "CIRAFID without vaccination", {"vaccinate": False}),
    "bat-svm": Method("BatSVM", "A support vector machine tuned by the bat algorithm"),
    "tradaboost": Method(
        "TrAdaBoost",
        "Boosting from a source to a labelled target",
        takes_target=True,
        needs_target_labels=True,
    ),
    "actradaboost": Method(
        "ACTrAdaBoost",
        "TrAdaBoost that asks for a few of the source's labels",
        takes_target=True,
        needs_target_labels=True,
        takes_oracle=True,
    ),
    "hetl": Method(
        "HeTL",
        "A latent space shared with an unlabelled target",
        takes_target=True,
        takes_other_columns=True,
    ),
    "cehtl": Method(
        "CeHTL",
        "HeTL after guessing the class of each target row",
        takes_target=True,
        takes_other_columns=True,
    ),
    "hemap": Method(
        "HeMap",
        "A spectral mapping shared with an unlabelled target",
        takes_target=True,
        takes_other_columns=True,
    ),
    "tca": Method("TCA", "Kernel components on which source and target agree", takes_target=True),
    "coral": Method("CORAL", "The source, given the target's covariance", takes_target=True),
}


def make_method(name: str, *, benign_label: Any = None, random_state: int | None = None) -> Any:
    """Build the unfitted estimator for a method's name, with the settings that apply to it."""
    if name not in METHODS:
        raise InputError(f"{name}: not a method; choose from {', '.join(METHODS)}")
    method = METHODS[name]
    estimator = getattr(learn, method.estimator)(**method.parameters)
    settings = {"benign_label": benign_label, "random_state": random_state}
    accepted = estimator.get_params(deep=False)
    return estimator.set_params(
        **{key: value for key, value in settings.items() if key in accepted and value is not None}
    )
