"""Storing an engine's state in a site, and carrying on from it."""

import json
from dataclasses import asdict

import polars as pl

from tocsin.detection.engine import Engine
from tocsin.detection.ledger import TABLES
from tocsin.detection.settings import Settings
from tocsin.site import journal
from tocsin.site.drift import queued_drift
from tocsin.site.sample import Sample
from tocsin.site.seen import MARKS, Seen
from tocsin.site.store import Store

_BASELINES = ("hours", "peers")
_MARK_NAMES = {0: ""} | {mark: name for name, mark in MARKS.items()}


def restore(store: Store, engine: Engine, seen: Seen) -> Sample:
    """Put the stored state into a new engine, and return the sample of settled flows."""
    with store.transaction():
        pending = store.frame("pending flows")
        tables = {name: store.frame(name) for name in (*_BASELINES, *TABLES)}
        sample = Sample(store.frame("sample"), queued_drift(store))
        if (recent := journal.read(store)) is not None:
            recent = seen.recall(recent).with_columns(earlier=True)
    history = engine.history
    if pending is not None and not pending.is_empty():
        mark = pl.col("mark").replace_strict(MARKS, default=0, return_dtype=pl.UInt8)
        history.flows = pending.with_columns(mark, earlier=True)
    for name, table in tables.items():
        if table is None:
            continue
        if name in _BASELINES:
            setattr(history.baselines, name, table)
        else:
            engine.ledger.extend(name, table)
    if recent is not None and len(settled := history.advance(recent)):
        decided = engine.judge.decide(settled)
        engine.ledger.enter(decided)
        seen.add(decided)
        sample = sample.plus(decided)
    history.late = history.evicted = 0  # an earlier run has told of those
    return sample


def keep(store: Store, engine: Engine, sample: Sample) -> None:
    """Store an engine's state in place of the journal. Call it inside a transaction."""
    pending = engine.history.flows
    if not pending.is_empty():
        mark = pl.col("mark").replace_strict(_MARK_NAMES, return_dtype=pl.String)
        pending = pending.filter(~pl.col("repeat")).with_columns(mark)
    store.put_frame("pending flows", pending)
    for name in _BASELINES:
        store.put_frame(name, getattr(engine.history.baselines, name))
    for name in TABLES:
        if engine.ledger.parts[name]:
            store.put_frame(name, engine.ledger[name])
    if sample.rows is not None:
        store.put_frame("sample", sample.rows)
    journal.clear(store)
    store.put("settings", json.dumps(asdict(engine.judge.settings)).encode())


def latest_settings(store: Store) -> Settings:
    return Settings().overridden(**json.loads(store.get("settings") or "{}"))
