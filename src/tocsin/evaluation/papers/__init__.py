"""The five papers' experiments, rerun beside their printed figures."""

import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version

from tocsin.errors import InputError, InputWarning
from tocsin.evaluation import datasets
from tocsin.evaluation.papers.findings import Claim, Exhibit, Findings, Plot, Verdict
from tocsin.evaluation.timing import timed

__all__ = [
    "PAPERS",
    "Claim",
    "Exhibit",
    "Findings",
    "Plot",
    "Verdict",
    "missing_data",
    "reproduce",
]

#: Each paper, and the data set that its main claim is about.
PAPERS = {
    "farid": "kdd99",
    "shen": "cicids2017",
    "cirafid": "nsl-kdd",
    "actradaboost": "kdd99",
    "zhao": "nsl-kdd",
}


def missing_data(paper: str, data: datasets.Folder = None) -> str | None:
    """Why a paper cannot be rerun, if it cannot."""
    if paper not in PAPERS:
        raise InputError(f"{paper}: not a paper; choose from {', '.join(PAPERS)}")
    name = PAPERS[paper]
    dataset, presence = datasets.find(name), datasets.presence(name, data=data)
    if presence == "full" or (presence == "sample" and not dataset.comes_split):
        return None
    folder = datasets.data_folder(data) / dataset.folder
    return f"needs {dataset.title} in {folder}; see `tocsin datasets`"


def reproduce(
    paper: str,
    *,
    data: datasets.Folder = None,
    quick: bool = False,
    seeds: int | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Findings:
    """Rerun the experiments of one of `PAPERS`.

    Parameters
    ----------
    data : the folder of data sets, as for `datasets.data_folder`
    quick : use samples, fewer seeds and coarser sweeps
    seeds : how often each repeated experiment is run, in place of its own number
    progress : is told each step as it starts
    """
    if cause := missing_data(paper, data):
        raise InputError(f"{paper}: {cause}")
    if seeds is not None and seeds < 2:
        raise InputError("seeds: must be at least 2, or a gain could not be told from noise")
    from sklearn.exceptions import ConvergenceWarning

    from tocsin.evaluation.papers._lab import Lab

    with timed() as seconds, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        # The experiments give learners hopeless tasks on purpose.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "CeHTL: ")
        lab = Lab(datasets.data_folder(data), quick, seeds, progress)
        findings: Findings = import_module(f"{__name__}._{paper}").run(lab)
    findings.warnings = list(dict.fromkeys(str(it.message) for it in caught))
    findings.incomplete = any(it.category is datasets.IncompleteWarning for it in caught)
    findings.quick, findings.version = quick, version("tocsin")
    findings.cpu_seconds = round(seconds.cpu, 1)
    return findings
