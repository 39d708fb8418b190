"""The loop: read what is new, judge it, store it, and only then report."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import polars as pl

from tocsin.detection.engine import Engine
from tocsin.detection.inputs import as_records
from tocsin.detection.judgement import Judge
from tocsin.detection.record import SEVERITIES
from tocsin.errors import InputError
from tocsin.features.timeline import MINUTE
from tocsin.features.traits import prepare
from tocsin.flows import FLOW_SCHEMA
from tocsin.site import NOT_CLOSED, Live, SiteEngine
from tocsin.watch._health import Event, Health
from tocsin.watch._logs import Logs
from tocsin.watch._stream import Pipe, is_stream
from tocsin.watch._tally import Tally

SILENCE = 5 * MINUTE
COMMIT_SECONDS = MINUTE  # without news; a kill loses at most this much of a pipe
# Judging costs much the same for ten flows as for ten thousand, so the loop rests in proportion.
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
        engine: SiteEngine,
        report: Callable[[pl.DataFrame], None],
        tell: Callable[[Event], None],
        *,
        silence: float = SILENCE,
        spared: Collection[Path] = (),
    ) -> None:
        if engine.judge.model.about.kind != "flows":
            raise InputError("watch: needs a flow model, and this one was trained on a table")
        self.tally = Tally()
        self._engine, self._live = engine, Live(engine)
        self._report, self._tell = report, tell
        self._health = Health(self.tally, tell, silence)
        streams = [name for name in dict.fromkeys(inputs) if is_stream(name)]
        files = [name for name in inputs if name not in streams]
        self._logs = Logs(files, self._live, self.tally, spared)
        self._pipes = [Pipe(name, self.tally) for name in streams]
        self._follows_logs = bool(files)
        names = [*files, *(pipe.name for pipe in self._pipes)]
        self.tally.heard = dict.fromkeys(names, time.monotonic())
        self._progress: deque[tuple[float, int]] = deque()
        self._dirty = False
        self._committed = self._commit_cost = 0.0

    def start(self) -> None:
        """Bring the site up to date, and report what an earlier run could not."""
        _load_kernels(self._engine.judge)
        self._commit(thorough=True)
        self._commit_cost = 0.0
        self.tally.heard = dict.fromkeys(self.tally.heard, time.monotonic())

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
            until = began + rest
            while time.monotonic() < until and not (stopped() or self.behind):
                time.sleep(0.05)
        self.finish()

    @property
    def behind(self) -> bool:
        return self._logs.behind or any(pipe.behind for pipe in self._pipes)

    def turn(self) -> None:
        """Take what has arrived, and report what there is to report."""
        live, engine = self._live, self._engine
        taught = live.take_verdicts()
        records = self.tally.records
        self._judge(self._logs.read() + [flows for pipe in self._pipes for flows in pipe.read()])
        self._dirty |= self.tally.records > records
        waited = time.monotonic() - self._committed
        # While catching up, storing gets no more than a tenth of the time.
        news = live.may_have_news and (not self.behind or waited > 10 * self._commit_cost)
        routine = waited > COMMIT_SECONDS and (self._dirty or live.checkpoint_due)
        drifted = self._tell_of_drift()
        if taught or news or routine or drifted:
            self._commit()
        self.tally.pending = len(engine.history.flows)
        self._measure_rate()
        self._health.check(behind=self.behind)

    def finish(self) -> None:
        self._judge([flows for pipe in self._pipes for flows in pipe.stop()])
        self._tell_of_drift()
        self._commit(thorough=True)
        self._health.check(behind=False)

    def close(self) -> None:
        self._logs.close()

    def _judge(self, batches: list[pl.DataFrame]) -> None:
        if not batches:
            return
        flows, tally, history = pl.concat(batches), self.tally, self._engine.history
        if untimed := flows["ts"].null_count():
            tally.malformed += untimed
            tally.last_fault = "a flow without a time, which only `detect` can judge"
            if (flows := flows.drop_nulls("ts")).is_empty():
                return
        flows = prepare(flows, self._engine.judge.settings.local)
        late, evicted = history.late, history.evicted
        self._live.add(flows)
        self._dirty = True
        tally.flows += len(flows)
        tally.late += history.late - late
        tally.evicted += history.evicted - evicted
        tally.lag = max(time.time() - flows["end"][-1], 0)

    def _tell_of_drift(self) -> bool:
        notices, self._engine.notices = self._engine.notices, []
        for notice in notices:
            self.tally.drifts += 1
            details = {"share": round(notice.share, 3), "traffic": notice.traffic}
            self._tell(Event("drift", str(notice), details=details))
        return bool(notices)

    def _commit(self, *, thorough: bool = False) -> None:
        live, began = self._live, time.monotonic()
        live.commit(self._logs.bookmarks() if self._follows_logs else {}, thorough=thorough)
        self._committed, self._dirty = time.monotonic(), False
        self._commit_cost = self._committed - began
        told = self._engine.site.told
        if len((news := told.untold(live.board)).incidents):
            self._report(news.incidents)
            told.add(news)
            self.tally.reported.update(news.incidents["severity"])
        standing = live.board.incidents.filter(NOT_CLOSED)["severity"]
        self.tally.open = {name: int((standing == name).sum()) for name in SEVERITIES}

    def _measure_rate(self) -> None:
        now, progress = time.monotonic(), self._progress
        progress.append((now, self.tally.flows))
        while len(progress) > 2 and now - progress[0][0] > _RATE_SECONDS:
            progress.popleft()
        then, flows = progress[0]
        self.tally.rate = (self.tally.flows - flows) / max(now - then, 1)


def _load_kernels(judge: Judge) -> None:
    """Judge a made-up flow and forget it, so that the first real one need not wait for Numba."""
    flow = {"ts": 0, "src_ip": "10.0.0.1", "dst_ip": "192.0.2.1", "dst_port": 7, "proto": "tcp"}
    engine = Engine(judge)
    engine.step(prepare(as_records(pl.DataFrame([flow], FLOW_SCHEMA).with_columns(row=0), "")))
    list(engine.pending())
