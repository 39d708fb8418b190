"""Which format a header belongs to, and where in delimited text the header is."""

from collections import Counter

from tocsin.flows._flow_reader import find_columns, lacking
from tocsin.flows._formats import FLOW_FORMATS, TABLE_FORMATS
from tocsin.flows._formats.base import FlowFormat
from tocsin.flows._layouts.base import looks_numeric
from tocsin.flows._layouts.delimited import Delimited, Dialect
from tocsin.flows._streams import UnreadableError, UnrecognisedError
from tocsin.flows._table_reader import table_format
from tocsin.flows._values import canonical_address
from tocsin.flows.limits import MAX_COLUMNS, MAX_TITLE_LINES

SEPARATORS = ",\t;|"  # a known format may also use a space, which in any other file is prose
_FEWEST_KNOWN_COLUMNS = 4
_JUDGED_LINES = MAX_TITLE_LINES + 70
_REGULAR_SHARE = 0.6  # of a table's lines, that have as many cells as its header


def flow_format(names: list[str]) -> FlowFormat | None:
    return next((it for it in FLOW_FORMATS if not lacking(it.marks, find_columns(it, names))), None)


def find_delimited(lines: list[str]) -> Delimited | None:
    """Find the separator and the header, which may stand below a title or be absent."""
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        if max(map(line.count, SEPARATORS)) >= MAX_COLUMNS:
            raise UnrecognisedError(f"a line has more than the limit of {MAX_COLUMNS:,} columns")
        for separator in SEPARATORS + " ":
            if layout := _known_format(Dialect(separator), lines, index):
                return layout
    return _any_table(lines)


def _known_format(dialect: Dialect, lines: list[str], index: int) -> Delimited | None:
    """The layout, if this line is a known header or a record of a format that needs none."""
    cells = dialect.split(lines[index])[: MAX_COLUMNS + 1]
    filled = _without_padding(cells)
    if len(filled) < _FEWEST_KNOWN_COLUMNS:
        return None
    for form in (*FLOW_FORMATS, *TABLE_FORMATS):
        if form.headerless and (names := form.headerless(filled)):
            # A line above that is as full is a damaged record, not a title.
            widths = [len(_without_padding(dialect.split(it))) for it in lines[: index + 1]]
            first = next(at for at, width in enumerate(widths) if 2 * width > len(names))
            return Delimited(dialect, names, first, lines[first:])
    if not (flow_format(cells) or table_format(cells)):
        return None
    if dialect.separator == " " and "  " in lines[index].strip():
        raise UnreadableError("columns aligned with spaces; print them with commas")
    return _with_header(dialect, lines, index)


def _without_padding(cells: list[str]) -> list[str]:
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _any_table(lines: list[str]) -> Delimited | None:
    """Take the separator that cuts most lines alike, and the first such line for the header."""
    filled = [line for line in lines[:_JUDGED_LINES] if line.strip(SEPARATORS + " ")]
    shapes = {Dialect(it): _commonest_width(Dialect(it), filled) for it in SEPARATORS}
    dialect, (count, width) = max(shapes.items(), key=lambda item: item[1])
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        cells = dialect.split(line)
        if len(cells) < width or 2 * sum(map(bool, cells)) <= width:
            continue  # a title, which a spreadsheet pads to the table's width
        if count < max(2, _REGULAR_SHARE * (len(filled) - index)):
            break
        if _holds_values(cells, width):
            raise UnrecognisedError("a table without a header; add a line that names its columns")
        return _with_header(dialect, lines, index)
    return None


def _commonest_width(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
    """How many of the lines have the commonest number of cells above one, and that number."""
    widths = Counter(len(dialect.split(line)) for line in lines)
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _holds_values(cells: list[str], width: int) -> bool:
    # pandas numbers the columns that have no names.
    numbered = cells[:3] in (["0", "1", "2"], ["", "0", "1"]) and len(set(cells)) == width
    return not numbered and any(looks_numeric(it) or canonical_address(it) for it in cells)


def _with_header(dialect: Dialect, lines: list[str], index: int) -> Delimited:
    names, body = dialect.split(lines[index]), lines[index + 1 :]
    # Records need not repeat the separators that trail the header.
    if not names[-1] and body and len(dialect.split(body[0])) < len(names):
        names = dialect.split(lines[index].rstrip(dialect.separator + " "))
    return Delimited(dialect, names, index + 1, body)
