import shutil
from contextlib import ExitStack, closing

import numpy as np
import polars as pl
import pytest
from traffic import beacon, browsing, guessing, port_scan, save

from tocsin.api import detect
from tocsin.web._app import create_app
from tocsin.web._worker import Worker

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def markup():
    """Text that the office's log holds in its free fields."""
    return MARKUP


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """A site with a scan by 10.0.0.66, a beacon from 10.0.0.7 and guessing by 10.0.0.8."""
    folder = tmp_path_factory.mktemp("office")
    scan = port_scan().with_columns(service=pl.lit(MARKUP))
    traffic = pl.concat([browsing(), scan, beacon(start=7200), guessing(n=40, start=3600)])
    traffic = traffic.with_columns(uid=pl.lit(f'">{MARKUP}\u202e'))
    detect(save(folder / "log.parquet", traffic), site=folder / "site")
    return folder / "site"


@pytest.fixture
def site(office, tmp_path):
    return shutil.copytree(office, tmp_path / "site")


@pytest.fixture
def feed(site, tmp_path):
    return lambda *parts: detect(save(tmp_path / "more.parquet", *parts), site=site)


@pytest.fixture
def table_site(request, tocsin, tmp_path):
    """Its model is the default, or the method that the test gives as a parameter."""
    rng = np.random.default_rng(0)
    attack = np.arange(300) % 5 == 0
    table = pl.DataFrame(
        {
            "size": rng.normal(10 + 30 * attack),
            "errors": 0,
            MARKUP: rng.choice([MARKUP, "plain"], 300),
            "label": np.where(attack, "dos", "normal"),
        }
    )
    rows, model = tmp_path / "rows.csv", tmp_path / "model.safetensors"
    table.write_csv(rows)
    method = getattr(request, "param", "adaptive")
    assert tocsin("train", rows, "--method", method, "--out", model).status == 0
    detect(rows, model=model, site=tmp_path / "table")
    return tmp_path / "table"


@pytest.fixture
def open_client():
    """Gives a site's test client, which follows redirects and carries the token `secret`."""

    def open_client(site):
        worker = stack.enter_context(closing(Worker(site)))
        client = create_app(worker, "secret", 80).test_client()

        def visit(path="/", form=None, headers=None, **query):
            return client.open(
                path,
                method="GET" if form is None else "POST",
                query_string={"token": "secret"} | query,
                data=form,
                headers=headers,
                follow_redirects=True,
            )

        visit.worker = worker
        return visit

    with ExitStack() as stack:
        yield open_client


@pytest.fixture
def visit(open_client, site):
    return open_client(site)
