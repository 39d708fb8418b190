"""`tocsin datasets`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from tocsin.cli import _completion as completion
from tocsin.cli._console import INCOMPLETE, progress, say
from tocsin.cli._files import write_lines
from tocsin.errors import InputError
from tocsin.text import printable

_ACTIONS = ("list", "download", "verify")


def _next_words(context: Context) -> list[str]:
    """An action can only come first."""
    return [*(() if context.params.get("words") else _ACTIONS), *completion.data_sets()]


def datasets(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="list|download|verify NAME",
            help="With a name, list gives the citation, terms and families. `all` names every set.",
            autocompletion=_next_words,
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="The data folder. By default $TOCSIN_DATA, or else your cache."),
    ] = None,
    mirror: Annotated[
        str | None,
        Option(metavar="URL", help="Download from a server laid out like the data folder."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Let a download replace a file that fails its checksum.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="List as JSON.")] = False,
) -> None:
    """List, download and verify the public data sets."""
    from tocsin.evaluation.datasets import DATASETS, data_folder, find

    names = list(words or ())
    action = names.pop(0) if names and names[0] in _ACTIONS else "list"
    if action == "download" and not names:
        raise InputError(f"download: name a data set, or all: {', '.join(DATASETS)}")
    chosen = list(DATASETS) if "all" in names or not names else list(dict.fromkeys(names))
    for name in chosen:
        find(name)  # refuses an unknown name
    folder, by_name = data_folder(data), bool(names) and "all" not in names
    if action == "list":
        facts = [_facts(name, folder) for name in chosen]
        if as_json:
            write_lines([json.dumps(facts, indent=2)])
        else:
            write_lines(_details(facts) if names else _overview(facts, folder))
    elif action == "download":
        if not _download(chosen, folder, mirror, force=force, by_name=by_name):
            raise Exit(INCOMPLETE)
    elif not _verify(chosen, folder, by_name=by_name):
        raise Exit(INCOMPLETE)


def _facts(name: str, folder: Path) -> dict[str, Any]:
    from tocsin.evaluation import datasets, downloads, families

    dataset, pinned = datasets.find(name), downloads.pinned(name)
    home = folder / dataset.folder
    return {
        "name": name,
        "title": dataset.title,
        "present": datasets.presence(name, data=folder),
        "download": "none" if not pinned else "sample" if dataset.by_hand else "full",
        "folder": str(home),
        "citation": dataset.citation,
        "terms": dataset.terms,
        "home": dataset.home,
        "by_hand": dataset.by_hand
        and f"From {dataset.home} get {dataset.by_hand}. Put them in {home}",
        "scheme": dataset.families,
        "families": families.SCHEMES[dataset.families],
    }


def _overview(facts: list[dict[str, Any]], folder: Path) -> Iterator[str]:
    from tocsin.outputs.terminal import aligned

    rows = [[it[key] for key in ("name", "title", "present", "download")] for it in facts]
    yield from aligned([("Name", "Data set", "Here", "Download"), *rows])
    yield ""
    yield printable(f"The data folder is {folder}.")
    yield "`tocsin datasets list NAME` gives a set's citation, terms, families and source."


def _details(facts: list[dict[str, Any]]) -> Iterator[str]:
    from tocsin.outputs.terminal import aligned, wrapped

    for it in facts:
        yield f"{it['name']}: {it['title']}"
        yield from wrapped(f"Here: {it['present']} ({it['folder']})")
        for key in ("citation", "terms", "home"):
            yield from wrapped(f"{key.capitalize()}: {it[key]}")
        if it["download"] != "none":
            what = "all of it" if it["download"] == "full" else "a sample"
            yield f"  Download: `tocsin datasets download {it['name']}` fetches {what}."
        if it["by_hand"]:
            yield from wrapped(f"The whole set: {it['by_hand']}")
        yield f"  Families (--families {it['scheme']}), and the names that each matches:"
        yield from (f"    {line}" for line in aligned(list(it["families"].items())))
        yield ""


def _download(
    names: list[str], folder: Path, mirror: str | None, *, force: bool, by_name: bool
) -> bool:
    """Returns whether everything that was asked for is now there."""
    from tocsin.evaluation.downloads import pinned

    complete = True
    for name in names:
        facts, files = _facts(name, folder), pinned(name)
        say(f"{name}: {facts['terms']} Cite: {facts['citation']}")
        for file in files:
            try:
                state = file.state(folder)
                if state == "damaged" and not force:
                    raise InputError(
                        f"{file.path(folder)}: fails its checksum; --force replaces it"
                    )
                if state != "ok":
                    with progress(partial("Downloading {}".format, file.file)):
                        file.download(folder, mirror)
                write_lines([f"{'present' if state == 'ok' else 'fetched'}  {file.file}"])
            except InputError as error:
                say(f"incomplete: {error}")
                complete = False
        if facts["by_hand"] and facts["present"] != "full":
            what = "only a sample" if files else "none of it"
            say(f"{name}: {what} has a stable address. {facts['by_hand']}")
            complete &= bool(files) or not by_name
    return complete


def _verify(names: list[str], folder: Path, *, by_name: bool) -> bool:
    """Returns whether no file is damaged or lacking from a set that is named or partly there."""
    from tocsin.evaluation.downloads import pinned

    sound, checked = True, 0
    for name in names:
        states = {file.file: file.state(folder) for file in pinned(name)}
        if not states:
            say(f"{name}: no checksums are known for it")
        elif by_name or set(states.values()) != {"missing"}:
            write_lines(f"{state:7}  {file}" for file, state in states.items())
            sound &= set(states.values()) == {"ok"}
            checked += len(states)
    if not checked:
        say(f"incomplete: {folder} holds nothing to verify")
    return sound and checked > 0
