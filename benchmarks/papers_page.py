"""Put the results of `tocsin reproduce all --out DIR` into docs/results.md. Takes DIR."""

import sys
from pathlib import Path

from common import publish

from tocsin.evaluation.papers import PAPERS
from tocsin.outputs.papers import ResultsFolder, as_markdown

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    stored = ResultsFolder(Path(sys.argv[1])).stored()
    if lacking := set(PAPERS) - {it.paper for it in stored if not it.quick}:
        sys.exit(f"{sys.argv[1]}: has no full run of {', '.join(sorted(lacking))}")
    publish("papers", as_markdown(stored))
