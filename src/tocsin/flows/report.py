"""The account of what a reader did with each record of an input."""

from collections import Counter
from dataclasses import dataclass, field

MALFORMED_LIMIT = 0.01


@dataclass
class ReadReport:
    """Filled in as an input is read. Every record is either used or counted here by its cause."""

    input: str
    format: str = ""
    unit: str = "rows"  # what a record is: rows or packets
    records: int = 0  # all that were met, used or not
    flows: int = 0  # flows or table rows produced
    headers: int = 0  # records of protocol headers produced
    ignored: Counter[str] = field(default_factory=Counter)  # sound but no flow: ARP, a DNS event
    malformed: Counter[str] = field(default_factory=Counter)  # should have been readable
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None  # why a recognised input could not be read to its end

    @property
    def incomplete(self) -> bool:
        """Whether so much went unread that finding nothing would be no evidence of safety."""
        return self.failure is not None or self.malformed.total() > MALFORMED_LIMIT * self.records
