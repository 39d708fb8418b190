"""The public data sets: where each is kept, whether it is there, and loading it."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path

import polars as pl

from tocsin.errors import InputError, InputWarning
from tocsin.evaluation._catalogue import DATASETS, DataSet
from tocsin.evaluation.families import benign_of, to_families
from tocsin.flows import Inputs, open_inputs, read_table

__all__ = [
    "DATASETS",
    "DataSet",
    "IncompleteWarning",
    "benign_family",
    "data_folder",
    "files",
    "find",
    "load",
    "presence",
    "warn_if_incomplete",
]

Folder = str | os.PathLike[str] | None


class IncompleteWarning(InputWarning):
    """So much of a file went unread that figures from it are not the data set's."""


def warn_if_incomplete(inputs: Inputs) -> None:
    """Call this once the inputs have been read."""
    for source in inputs.sources:
        if source.report.incomplete:
            message = f"{source.name}: incomplete, so any figures rest on a part of it"
            warnings.warn(message, IncompleteWarning, stacklevel=3)


def data_folder(given: Folder = None) -> Path:
    """The folder given, else `$TOCSIN_DATA`, else the user's cache."""
    if chosen := given or os.environ.get("TOCSIN_DATA"):
        return Path(chosen).expanduser()
    import pooch

    return pooch.os_cache("tocsin") / "data"


def find(name: str) -> DataSet:
    if name not in DATASETS:
        raise InputError(f"{name}: not a data set; choose from {', '.join(DATASETS)}")
    return DATASETS[name]


def files(name: str, part: str | None = None, *, data: Folder = None) -> list[Path]:
    """The files at hand of one of a data set's `parts`.

    With no part: the publisher's full set if it is there, else every file in the data set's folder.
    """
    dataset = find(name)
    home = data_folder(data) / dataset.folder
    if part is not None and part not in dataset.parts:
        raise InputError(f"{part}: not a part of {name}; it has {', '.join(dataset.parts)}")
    if part is None and presence(name, data=data) == "full":
        return sorted(path for it in dataset.full for path in files(name, it, data=data))
    found = {}  # by unpacked name, so that a file and its compressed copy count once
    for path in sorted(home.glob(dataset.parts[part] if part else "**/*")):
        if path.is_file() and not path.name.startswith(".") and path.suffix != ".zip":
            found[path.with_suffix("") if path.suffix in (".gz", ".xz") else path] = path
    return list(found.values())


def presence(name: str, *, data: Folder = None) -> str:
    """How much of a data set is at hand: "full", "sample" or "absent"."""
    dataset = find(name)
    if all(len(files(name, part, data=data)) >= count for part, count in dataset.full.items()):
        return "full"
    home = data_folder(data) / dataset.folder
    return "sample" if any(path.is_file() for path in home.glob("**/[!.]*")) else "absent"


def load(
    name: str,
    part: str | None = None,
    *,
    data: Folder = None,
    families: bool = True,
    keep: Collection[str] = (),
) -> tuple[pl.DataFrame, pl.Series]:
    """A data set's labelled rows as features and labels, copies included.

    Parameters
    ----------
    name, part : as for `files`. A data set that comes split needs a part, such as "train".
    data : as for `data_folder`
    families : whether to group attack names into the data set's families
    keep : identifiers to keep as features, such as "dst_port"
    """
    dataset = find(name)
    if part is None and dataset.comes_split:
        raise InputError(f"{name}: name a part: {', '.join(dataset.parts)}")
    paths = files(name, part, data=data)
    if not paths:
        raise InputError(
            f"{name}: {f'no {part} files' if part else 'not'} in "
            f"{data_folder(data) / dataset.folder}; see `tocsin datasets list {name}`"
        )
    _refuse_second_copies(name, part, paths, data)
    is_table = dataset.folder.startswith("tables/")
    inputs = open_inputs(paths, prefer="table" if is_table else "flows", keep=keep)
    X, y = read_table(inputs, keep=keep)
    warn_if_incomplete(inputs)
    if y is None:
        raise InputError(f"{paths[0]}: has no labels")
    X, y = X.filter(y.is_not_null()), y.drop_nulls()
    return X, to_families(y, dataset.families) if families else y


def _refuse_second_copies(name: str, part: str | None, paths: list[Path], data: Folder) -> None:
    """A second copy under another name, or in another folder, would double rows unnoticed."""
    dataset = find(name)
    if part is not None:
        expected = 1 if dataset.comes_split else dataset.full.get(part)
    else:
        expected = sum(dataset.full.values()) if presence(name, data=data) == "full" else None
    if expected and len(paths) > expected:
        raise InputError(
            f"{name}: {len(paths)} files in {data_folder(data) / dataset.folder} fit where the "
            f"publisher has {expected}; move the second copies away"
        )


def benign_family(name: str) -> str:
    """The benign label of `load(name, families=True)`."""
    return benign_of(find(name).families)
