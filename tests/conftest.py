import os
from pathlib import Path
from types import SimpleNamespace

import pytest

# Resolved on import, because some tests change the working directory.
DATA = Path(os.environ["TOCSIN_DATA"]).resolve() if os.environ.get("TOCSIN_DATA") else None


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets; tests that need it skip where it is absent."""
    # What `tocsin datasets` downloads is only a part of it, without the captures and logs.
    if DATA is None or not (DATA / "captures").is_dir():
        pytest.skip("set TOCSIN_DATA to the folder of public data sets")
    return DATA


@pytest.fixture
def tocsin(capsys):
    """Run the command in this process. The result has `status`, `out` and `err`."""
    from tocsin.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run
