import os
from pathlib import Path

import pytest

# Resolved on import, because some tests change the working directory.
DATA = Path(os.environ["TOCSIN_DATA"]).resolve() if os.environ.get("TOCSIN_DATA") else None


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that need it skip where it is absent."""
    if DATA is None or not DATA.is_dir():
        pytest.skip("set TOCSIN_DATA to the folder of public data sets")
    return DATA
