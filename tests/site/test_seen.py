import polars as pl
import pytest
from traffic import browsing, records

from tocsin.features.traits import add_traits, prepare
from tocsin.site import Site, seen
from tocsin.site.seen import Seen


@pytest.fixture
def store(tmp_path):
    with Site(tmp_path, create=True) as site:
        yield site.store


def settle(memory, flows):
    memory.add(flows.with_columns(known=False, counted=False, signal=pl.lit(None, pl.String)))
    memory.save()


def test_copies_of_an_untimed_record_are_told_apart_across_batches(store):
    one = browsing(n=1).with_columns(pl.col("ts").shift(1))
    three, five = (add_traits(records(*[one] * n)) for n in (3, 5))
    first = Seen(store)
    for batch in three.iter_slices(2):
        settle(first, first.recall(batch))
    assert Seen(store).recall(five)["known"].to_list() == [True] * 3 + [False] * 2


def test_the_oldest_fingerprints_go_first_at_the_limit(store, monkeypatch):
    flows, memory = prepare(records(browsing(n=2000))), Seen(store)
    for half in flows.iter_slices(1000):
        settle(memory, half)
    monkeypatch.setattr(seen, "MAX_BYTES", 12_000)
    memory.forget(0)
    assert Seen(store).recall(flows)["known"].to_list() == [False] * 1000 + [True] * 1000
