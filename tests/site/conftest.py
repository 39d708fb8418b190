import pytest
from traffic import save

import tocsin


@pytest.fixture
def site(tmp_path):
    return tmp_path / "site"


@pytest.fixture
def feed(tmp_path, site):
    def feed(*parts, **options):
        return tocsin.detect(save(tmp_path / "log.parquet", *parts), site=site, **options)

    return feed
