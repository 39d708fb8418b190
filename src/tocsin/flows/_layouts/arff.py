"""Weka's ARFF: declared attributes, then comma-separated rows."""

import re

from tocsin.flows._layouts.base import looks_numeric
from tocsin.flows._layouts.delimited import Delimited, Dialect
from tocsin.flows._streams import UnreadableError

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)


class Arff(Delimited):
    name = "ARFF"

    def __init__(self, types: dict[str, str], above: int, body: list[str]) -> None:
        quote = '"' if any('"' in line for line in [*types.values(), *body[:50]]) else "'"
        super().__init__(Dialect(",", quote, comment="%", missing="?"), list(types), above, body)
        self._types = types

    @classmethod
    def find(cls, lines: list[str]) -> "Arff | None":
        first = next((line for line in map(str.strip, lines) if line[:1] not in ("", "%")), "")
        if not first.lower().startswith("@relation"):
            return None
        types = {}
        for index, line in enumerate(lines):
            if attribute := _ATTRIBUTE.match(line):
                types[attribute[1].strip("'\"")] = attribute[2].strip()
            elif line.strip().lower() == "@data" and types:
                body = lines[index + 1 :]
                if any(row.startswith("{") for row in body):
                    raise UnreadableError("sparse ARFF is not supported; save it as dense ARFF")
                return cls(types, index + 1, body)
        raise UnreadableError("an ARFF file without attributes and a @data line near its start")

    def is_nominal(self, source: str) -> bool:
        return self._types[source].startswith("{")

    def holds_numbers(self, source: str) -> bool:
        declared = self._types[source]
        if self.is_nominal(source):
            # NSL-KDD declares its 0/1 flags as nominal; they must match its text edition.
            return all(looks_numeric(value.strip(" '\"{}")) for value in declared.split(","))
        return declared.lower().startswith(("numeric", "real", "integer"))
