import logging

import pytest


@pytest.fixture(scope="package")
def client():
    """A real scheduler on loopback with two worker processes."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    """A few thousand flows then make several parts."""
    monkeypatch.setattr("tocsin.cluster._reading.PART_BYTES", 200_000)
