"""A sensor that writes Zeek logs, and a watch that is driven by hand."""

import gzip
from contextlib import ExitStack

import polars as pl

from tocsin.api import open_pipeline
from tocsin.demo import write_zeek
from tocsin.features.fields import END
from tocsin.watch import Watcher


def zeek_lines(folder, *parts):
    """The header of a conn.log, and a line for each flow in the order of their ends."""
    path = folder / ".lines"
    write_zeek(pl.concat(parts).sort(END), path)
    lines = path.read_bytes().splitlines(keepends=True)[:-1]
    path.unlink()
    records = [line for line in lines if not line.startswith(b"#")]
    return b"".join(lines[: -len(records)]), records


def append(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b"".join(lines))


def archive(path, packed):
    append(packed, gzip.compress(path.read_bytes()))
    path.unlink()


class Watch:
    """Collects what is reported and told, over any number of runs."""

    def __init__(self, site, *inputs, **options):
        self.site, self._inputs, self._options = site, list(map(str, inputs)), options
        self.reports, self.events = [], []
        self._stack = ExitStack()

    def report(self, incidents):
        self.reports += incidents.to_dicts()

    def start(self):
        self.pipeline = self._stack.enter_context(open_pipeline(None, self.site, None, timeout=0))
        self.watcher = Watcher(
            self._inputs, self.pipeline, self.report, self.events.append, **self._options
        )
        self._stack.callback(self.watcher.close)
        self.stats = self.watcher.stats
        self.watcher.start()
        return self

    def turn(self):
        self.watcher.turn()
        while self.watcher.behind:
            self.watcher.turn()

    def kill(self):
        self._stack.close()

    def stop(self):
        self.turn()
        self.watcher.finish()
        self.kill()

    def told(self):
        return [(event.kind, event.state) for event in self.events if event.kind != "lag"]
