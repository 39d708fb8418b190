"""What the benchmarks share: the data, choosing parts, measuring, and printing tables."""

import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

from tocsin.evaluation import datasets, kdd
from tocsin.evaluation.timing import Seconds, timed
from tocsin.files import replacing
from tocsin.text import markdown_row, markdown_table

DATA = datasets.data_folder()
RESULTS_PAGE = Path(__file__).parents[1] / "docs" / "results.md"

_CHILD = "--child"


@cache
def nsl_kdd(part):
    """The "train" or "test" file, and each row's class as an array."""
    X, labels = datasets.load("nsl-kdd", part, families=False)
    return X, kdd.to_families(labels)


def _chosen(names):
    """Those that the command line names, or else all."""
    if strangers := [it for it in sys.argv[1:] if it not in names]:
        sys.exit(f"{strangers[0]}: choose from {', '.join(names)}")
    return sys.argv[1:] or list(names)


def run_parts(*parts):
    """Call the functions that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    for name in _chosen(by_name):
        by_name[name]()
        print()


def run_apart(cases, header):
    """Print a table whose chosen rows are each made by a fresh process, for its peak memory."""
    if sys.argv[1:2] == [_CHILD]:
        print_row(*cases[sys.argv[2]]())
        return
    names = _chosen(cases)
    print_header(*header)
    for name in names:
        subprocess.run([sys.executable, sys.argv[0], _CHILD, name], check=True)


def fastest(work, *arguments, repeats=1):
    """The least wall-clock seconds and the least CPU seconds of some calls."""
    runs = []
    for _ in range(repeats):
        with timed() as seconds:
            work(*arguments)
        runs.append(seconds)
    return Seconds(min(it.wall for it in runs), min(it.cpu for it in runs))


def run(command):
    """A whole process's wall-clock seconds, CPU seconds and peak memory in MB."""
    # A small go-between, because a child starts with the peak memory of the process it forks from.
    measure = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    start = time.perf_counter()
    cpu, memory = subprocess.check_output([sys.executable, "-S", "-c", measure, *command]).split()
    return time.perf_counter() - start, float(cpu), float(memory)


def peak_megabytes():
    """Of this process so far."""
    import resource  # not on Windows

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2 ** (20 if sys.platform == "darwin" else 10)


def over_seeds(values, scale=100, digits=1):
    """The mean and standard deviation, by default of shares as percentages."""
    return f"{scale * np.mean(values):.{digits}f} ± {scale * np.std(values):.{digits}f}"


def print_header(*columns, title=""):
    """Begin a table whose rows are printed as they are measured."""
    print(*([f"\n{title}\n"] if title else []), markdown_table(columns, []), sep="\n", flush=True)


def print_row(*cells):
    print(markdown_row(cells), flush=True)


def publish(name, text):
    """Print text, and put it between the results page's `<!-- name:start -->` and its end."""
    print(text)
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    before, _, rest = RESULTS_PAGE.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        sys.exit(f"{RESULTS_PAGE}: lacks {start} or {end}")
    with replacing(RESULTS_PAGE) as draft:
        draft.write_text(f"{before}{start}\n{text.strip()}\n{end}{after}", encoding="utf-8")
