import errno
import io

import pytest

from tocsin.cli._appending import appending
from tocsin.cli._files import write_lines
from tocsin.errors import InputError


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EINVAL], ids=["POSIX", "Windows"])
def test_a_closed_pipe_ends_a_listing_quietly_but_stops_a_watch(tmp_path, monkeypatch, number):
    class Closed(io.TextIOWrapper):
        def write(self, _):
            raise OSError(number, "closed")

    with Closed((tmp_path / "pipe").open("wb")) as stream:
        monkeypatch.setattr("sys.stdout", stream)
        write_lines(["a line"])
        with appending(None) as append, pytest.raises(InputError, match="nothing is reading"):
            append(["a line"])
