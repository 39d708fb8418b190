"""Opening what the user named: files, folders and standard input."""

import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tocsin.errors import InputError, InputWarning
from tocsin.flows._captures import CaptureRun, CaptureSource, is_capture
from tocsin.flows._layouts import parquet
from tocsin.flows._recognise import UNKNOWN, Request, choose_reader, text_layout
from tocsin.flows._remote import Remote, locate
from tocsin.flows._sources import BrokenSource, RecordSource, Source
from tocsin.flows._streams import Stored, UnreadableError, UnrecognisedError
from tocsin.flows._table_reader import TableReader

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# A file that is named like a sensor's output and holds only noise was ruined, not left there.
_FLOW_NAME = re.compile(
    r"^(conn|dns|ssl|http)\..*log|^eve.*\.json|\.(pcap(ng)?|binetflow)\d*(\.[a-z2]{2,3})?$"
)
_REPEAT = "the same file as"


@dataclass
class Inputs:
    """What `open_inputs` found."""

    sources: list[Source] = field(default_factory=list)
    passed_over: list[tuple[str, str]] = field(default_factory=list)  # a name and the cause
    request: Request = field(default_factory=Request)
    named: set[str] = field(default_factory=set)  # the sources that were not found in a folder

    def keep_only(self, kind: Literal["flows", "table"], objection: str, advice: str = "") -> None:
        """Pass over a folder's inputs of the other kind. The `objection` follows what each is.

        One that the user named is refused instead, with the `advice`. So is the first, if no input
        would be left.
        """
        misfits = [it for it in self.sources if it.kind != kind and not it.report.failure]
        for source in misfits:
            what = "flows" if source.kind == "flows" else "a table"
            cause = f"{what} ({source.report.format}), {objection}"
            if source.name in self.named or len(misfits) == len(self.sources):
                raise InputError(f"{source.name}: {cause}" + (f"; {advice}" if advice else ""))
            self.passed_over.append((source.name, cause))
        self.sources = [it for it in self.sources if it not in misfits]

    def require_records(self, *, or_headers: bool = False, or_any: bool = False) -> None:
        """After reading, refuse inputs that gave no flows or rows, saying why.

        Records of headers may do instead, or any sound record, even if it was not wanted.
        """
        reports = [source.report for source in self.sources]
        if any(it.flows or (or_headers and it.headers) for it in reports):
            return
        if or_any and any(it.records > it.malformed.total() for it in reports):
            return
        source = next((it for it in self.sources if it.report.incomplete), self.sources[0])
        report, what = source.report, "flows" if source.kind == "flows" else "rows"
        if report.failure:
            raise InputError(f"{source.name}: {report.failure}")
        if report.headers:
            raise InputError(f"{source.name}: no flows, only records of protocol headers")
        causes = (report.malformed + report.ignored).most_common(3)
        examples = [message for message in report.warnings if message.startswith("record ")]
        counts = [f"{cause}: {count:,}" for cause, count in causes]
        detail = "; ".join([*counts, *examples[:1]])
        raise InputError(f"{source.name}: no {what}" + (f" ({detail})" if detail else ""))

    def warn(self, *, or_headers: bool = False, or_any: bool = False) -> None:
        """After reading, `require_records`, then tell what was skipped in `InputWarning`s."""
        self.require_records(or_headers=or_headers, or_any=or_any)
        messages = [f"{name}: passed over: {cause}" for name, cause in self.passed_over]
        for report in (source.report for source in self.sources):
            notes = [*report.warnings, *([report.failure] if report.failure else [])]
            if report.malformed:
                skipped = report.malformed.total()
                notes.insert(
                    0, f"skipped {skipped:,} malformed of {report.records:,} {report.unit}"
                )
            if notes:
                messages.append(f"{report.input}: {'; '.join(notes)}")
        for message in messages:
            warnings.warn(message, InputWarning, stacklevel=3)


def path_names(paths: Paths) -> list[str]:
    """One path or several, as a list of names."""
    return [os.fspath(it) for it in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def common_kind(sources: Iterable[Source]) -> Literal["flows", "table"]:
    """The kind that all the readable sources are of. A mixture is refused."""
    names = {it.kind: it.name for it in sources if not isinstance(it, BrokenSource)}
    if len(names) > 1:
        raise InputError(f"{names['table']}: a table cannot be mixed with flows ({names['flows']})")
    return next(iter(names), "flows")


def open_inputs(
    paths: Paths,
    *,
    label: str | None = None,
    prefer: Literal["flows", "table"] = "flows",
    keep: Collection[str] = (),
) -> Inputs:
    """Recognise each input by its content, reading only its start.

    Parameters
    ----------
    paths : files, folders (searched recursively), URLs that fsspec knows, or `-` for standard input
    label : the label column, where it does not have one of the usual names
    prefer : how to read a file that can be both flows and a table
    keep : identifiers, such as a port column, that a table should keep as features

    Raises
    ------
    InputError
        If a file named in `paths` cannot be read, or a folder holds nothing that can.
    """
    opener = _Opener(Request(label, prefer, (keep,) if isinstance(keep, str) else tuple(keep)))
    if not (names := path_names(paths)):
        raise InputError("inputs: none were given")
    for name in names:
        try:
            opener.add(name)
        except (UnreadableError, UnrecognisedError) as error:
            raise InputError(f"{'stdin' if name == '-' else name}: {error}") from error
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from error
    return opener.inputs


class _Opener:
    def __init__(self, request: Request) -> None:
        self.inputs = Inputs(request=request)
        self._captures = CaptureRun()
        self._names: dict[str, str] = {}  # of the files opened so far, by their real paths

    def add(self, name: str) -> None:
        path = None if name == "-" else locate(name)
        if path is not None and not (name and path.exists()):  # an empty name would mean "."
            raise UnreadableError("no such file or folder")
        if path is not None and path.is_dir():
            self._add_folder(path)
        else:
            # A file:// URL goes by its path, which is how outputs are kept from replacing it.
            shown = "stdin" if path is None else str(path) if "://" in name else name
            self.inputs.named.add(self._add_file(shown, path))

    def _add_file(self, name: str, path: Path | Remote | None) -> str:
        """Returns the name of the file's source, which is an earlier one if it was met before."""
        identity = os.path.realpath(path) if isinstance(path, Path) else name
        if identity in self._names:
            self.inputs.passed_over.append((name, f"{_REPEAT} {self._names[identity]}"))
        else:
            self.inputs.sources.append(self._open(name, Stored(path)))
            self._names[identity] = name
        return self._names[identity]

    def _add_folder(self, folder: Path | Remote) -> None:
        sources, passed_over = self.inputs.sources, self.inputs.passed_over
        first, first_passed = len(sources), len(passed_over)
        for path in self._walk(folder):
            self._add_found(path)
        found = sources[first:]
        if any(not _is_stray_table(it) and not isinstance(it, BrokenSource) for it in found):
            # An inventory or a list of notes beside the logs is not something to score.
            for source in filter(_is_stray_table, found):
                sources.remove(source)
                passed_over.append((source.name, "a table of unknown columns with no label"))
        causes = passed_over[first_passed:]
        if not found and not any(cause.startswith(_REPEAT) for _, cause in causes):
            example = f" ({Path(causes[0][0]).name}: {causes[0][1]})" if causes else ""
            raise UnreadableError(f"the folder holds no capture, flow log or table{example}")

    def _add_found(self, path: Path | Remote) -> None:
        """What is wrong with one of a folder's files is put on record, and stops nothing."""
        name = str(path)
        try:
            self._add_file(name, path)
        except (UnreadableError, UnrecognisedError) as error:
            ruined = _FLOW_NAME.search(path.name) and str(error).endswith(UNKNOWN)
            if ruined or isinstance(error, UnreadableError):
                self.inputs.sources.append(BrokenSource(name, Stored(path), str(error)))
            else:
                self.inputs.passed_over.append((name, str(error)))

    def _walk(self, folder: Path | Remote) -> Iterator[Path | Remote]:
        try:
            entries = sorted(folder.iterdir(), key=_natural_order)
        except OSError as error:
            cause = f"cannot be opened: {error.strerror}"
            self.inputs.sources.append(BrokenSource(str(folder), Stored(folder), cause))
            return
        for path in entries:
            if path.name.startswith("."):
                self.inputs.passed_over.append((str(path), "hidden"))
            elif path.is_file():
                yield path
            elif path.is_dir() and not path.is_symlink():
                yield from self._walk(path)
            else:
                cause = "a link to a folder" if path.is_dir() else "not a regular file"
                self.inputs.passed_over.append((str(path), cause))

    def _open(self, name: str, stored: Stored) -> Source:
        with stored.open() as stream:
            magic = stream.peek(4)
            if is_capture(magic):
                source: Source = CaptureSource(name, stored, self._captures)
            else:
                typed = magic == parquet.MAGIC
                head = b"" if typed else stream.head()
                layout = parquet.Parquet(stored, stream) if typed else text_layout(head)
                reader = choose_reader(layout, self.inputs.request, head, name)
                source = RecordSource(name, stored, reader)
        stored.rewind()
        return source


def _is_stray_table(source: Source) -> bool:
    reader = source.reader if isinstance(source, RecordSource) else None
    return isinstance(reader, TableReader) and not (reader.known or reader.labelled)


def _natural_order(path: Path | Remote) -> list[str | int]:
    """Sorts `trace.pcap2` before `trace.pcap10`, the order in which tcpdump writes them."""
    parts = re.split(r"([0-9]+)", path.name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
