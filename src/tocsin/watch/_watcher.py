"""The loop: read what is new, judge it, store it, and only then report."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import polars as pl

from tocsin.detection.inputs import as_records
from tocsin.detection.judge import Judge
from tocsin.detection.pipeline import Pipeline
from tocsin.detection.record import SEVERITIES
from tocsin.errors import InputError
from tocsin.features.fields import END
from tocsin.features.timeline import HOUR, MINUTE
from tocsin.flows import FLOW_SCHEMA
from tocsin.flows.records import FLOWS, KINDS, Batch
from tocsin.site import NOT_CLOSED, SitePipeline
from tocsin.watch._health import Event, Health
from tocsin.watch._logs import Logs
from tocsin.watch._stats import Stats
from tocsin.watch._stream import Pipe, is_stream

SILENCE = 5 * MINUTE
COMMIT_SECONDS = MINUTE  # without news; a kill loses at most this much of a pipe
TIDY_SECONDS = HOUR  # between the commits that also let go of what has expired
# Judging a day costs the same for ten new flows as for ten thousand, so the loop rests in
# proportion, and while it is catching up, reads for so many times as long as it judges.
_READING_FIRST = 5
SHORTEST_REST, LONGEST_REST = 0.2, 1.5
_RATE_SECONDS = 10


class Watcher:
    """Follows inputs into a site.

    Parameters
    ----------
    report : takes the incidents that are news. If it raises, the next run reports them again.
    tell : takes health events
    silence : seconds without a flow after which an input is called silent
    spared : files that must not be taken for input
    """

    def __init__(
        self,
        inputs: Sequence[str],
        pipeline: SitePipeline,
        report: Callable[[pl.DataFrame], None],
        tell: Callable[[Event], None],
        *,
        silence: float = SILENCE,
        spared: Collection[Path] = (),
    ) -> None:
        if pipeline.judge.model.about.kind != "flows":
            raise InputError("watch: needs a flow model, and this one was trained on a table")
        self.stats = Stats()
        self._pipeline, self._site = pipeline, pipeline.site
        pipeline.trail = None  # nobody asks what became of each flow
        self._report, self._tell = report, tell
        self._health = Health(self.stats, tell, silence)
        streams = [name for name in dict.fromkeys(inputs) if is_stream(name)]
        files = [name for name in inputs if name not in streams]
        self._logs = Logs(files, pipeline.site.store, self.stats, spared)
        self._pipes = [Pipe(name, self.stats) for name in streams]
        self._follows_logs = bool(files)
        names = [*files, *(pipe.name for pipe in self._pipes)]
        self.stats.heard = dict.fromkeys(names, time.monotonic())
        self._progress: deque[tuple[float, int]] = deque()
        self._dirty = False
        self._verdicts: list[int] = []
        self._committed = self._tidied = self._judged = self._judging_cost = 0.0

    def start(self) -> None:
        """Bring the site up to date, and report what an earlier run could not."""
        _load_kernels(self._pipeline.judge)
        self._commit(thorough=True)
        self.stats.heard = dict.fromkeys(self.stats.heard, time.monotonic())

    def run(self, stopped: Callable[[], bool], *, once: bool = False) -> None:
        """Go on until `stopped`, until the pipes end, or if `once`, until the logs are read."""
        while not stopped():
            began = time.monotonic()
            self.turn()
            if self.behind:
                continue
            if all(pipe.ended for pipe in self._pipes) and (once or not self._follows_logs):
                break
            rest = min(max(3 * (time.monotonic() - began), SHORTEST_REST), LONGEST_REST)
            until = began + max(rest, 2 * self._judging_cost)
            while time.monotonic() < until and not (stopped() or self.behind):
                time.sleep(0.05)
        self.finish()

    @property
    def behind(self) -> bool:
        return self._logs.behind or any(pipe.behind for pipe in self._pipes)

    def turn(self) -> None:
        """Take what has arrived, and report what there is to report."""
        pipeline = self._pipeline
        if taught := self._site.verdicts.standing() != self._verdicts:
            pipeline.refresh()
        records = self.stats.records
        self._add(self._logs.read() + [flows for pipe in self._pipes for flows in pipe.read()])
        self._dirty |= self.stats.records > records
        began, news = time.monotonic(), False
        catching_up = self.behind and began - self._judged < _READING_FIRST * self._judging_cost
        if judging := bool(pipeline.changed_days) and not catching_up:
            pipeline.evaluate()
            self.stats.pending, news = 0, pipeline.may_have_news
        routine = self._dirty and began - self._committed > COMMIT_SECONDS
        untidy = began - self._tidied > TIDY_SECONDS
        if self._tell_of_drift() or taught or news or routine or untidy:
            self._commit(thorough=untidy)
        if judging:
            self._judged = time.monotonic()
            self._judging_cost = self._judged - began
        self._measure_rate()
        self._check_health(behind=self.behind)

    def finish(self) -> None:
        self._add([flows for pipe in self._pipes for flows in pipe.stop()])
        self._tell_of_drift()
        self._commit(thorough=True)
        self._check_health(behind=False)

    def close(self) -> None:
        self._logs.close()

    def _add(self, batches: list[Batch]) -> None:
        stats, timed = self.stats, []
        for kind, rows in sorted(batches, key=lambda it: KINDS.index(it.kind)):
            if untimed := rows["ts"].null_count():
                stats.malformed += untimed
                stats.last_fault = "a flow without a time, which only `detect` can judge"
            if len(rows := rows.drop_nulls("ts")):
                timed.append(Batch(kind, rows))
        if not timed:
            return
        self._pipeline.add(timed)
        self._dirty = True
        if flows := [rows.select(end=END) for kind, rows in timed if kind == FLOWS]:
            ends = pl.concat(flows)["end"].to_numpy()
            stats.flows += len(ends)
            stats.pending += len(ends)
            stats.lag = max(time.time() - ends.max(), 0)

    def _tell_of_drift(self) -> bool:
        notices, self._pipeline.notices = self._pipeline.notices, []
        for notice in notices:
            self.stats.drifts += 1
            details = {"share": round(notice.share, 3), "traffic": notice.traffic}
            self._tell(Event("drift", str(notice), details=details))
        return bool(notices)

    def _commit(self, *, thorough: bool = False) -> None:
        self._verdicts = self._site.verdicts.standing()
        bookmarks = self._logs.bookmarks() if self._follows_logs else {}
        table = self._pipeline.commit(bookmarks, thorough=thorough)
        self._committed, self._dirty, self.stats.pending = time.monotonic(), False, 0
        if thorough:
            self._tidied = self._committed
        if len(news := self._site.notifications.due(table)):
            self._report(incidents := self._site.incidents(news["incident"]))
            self._site.notifications.add(news)
            self.stats.reported.update(incidents["severity"])
        standing = table.incidents.filter(NOT_CLOSED)["severity"]
        self.stats.open = {name: int((standing == name).sum()) for name in SEVERITIES}

    def _check_health(self, *, behind: bool) -> None:
        pipeline, stats, site = self._pipeline, self.stats, str(self._site.store.folder)
        stats.late = pipeline.stats["late"]
        stats.evicted += pipeline.stats["dropped"] - stats.dropped
        stats.dropped = pipeline.stats["dropped"]
        for damage in self._site.store.damage[stats.damaged :]:
            stats.damaged += 1
            stats.fail(site, damage.removeprefix(f"{site}: "))
        for note in filter(None, (pipeline.assumption(), pipeline.blind_spot())):
            stats.warn(site, note)
        self._health.check(behind=behind)

    def _measure_rate(self) -> None:
        now, progress = time.monotonic(), self._progress
        progress.append((now, self.stats.flows))
        while len(progress) > 2 and now - progress[0][0] > _RATE_SECONDS:
            progress.popleft()
        then, flows = progress[0]
        self.stats.rate = (self.stats.flows - flows) / max(now - then, 1)


def _load_kernels(judge: Judge) -> None:
    """Judge a made-up flow and forget it, so that the first real one need not wait for Numba."""
    flow = {"ts": 0, "src_ip": "10.0.0.1", "dst_ip": "192.0.2.1", "dst_port": 7, "proto": "tcp"}
    pipeline = Pipeline(judge)
    pipeline.run([as_records(pl.DataFrame([flow], FLOW_SCHEMA).with_columns(row=0), "")])
    pipeline.finish()
