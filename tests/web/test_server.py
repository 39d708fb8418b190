import re
import signal
import socket
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from tocsin.site import Site

fetch = build_opener(ProxyHandler({})).open


def test_a_folder_that_is_no_site_is_refused(tocsin, tmp_path):
    result = tocsin("review", "--web", "--site", tmp_path / "none")
    assert (result.status, result.out) == (2, "")
    assert "not a site" in result.err


def test_a_port_in_use_is_refused(tocsin, site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = tocsin("review", "--web", "--site", site, "--port", taken.getsockname()[1])
    assert (result.status, result.out) == (2, "")
    assert "choose another" in result.err


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_learns_the_unfinished_batch_and_nothing_is_logged(site, stop):
    with subprocess.Popen(
        [sys.executable, "-m", "tocsin", "review", "--web", "--site", site],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job, which the tests may be, ignores SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", url)
            with pytest.raises(HTTPError, match="403"):
                fetch(url[:-1])
            queue = url.replace("/?", "/questions?")
            asked = re.search(rb'name="question" value="(\w+)"', fetch(queue).read())[1]
            assert b"Question 2 of" in fetch(queue, b"verdict=benign&question=" + asked).read()
            server.send_signal(stop)
            assert server.communicate(timeout=120) == ("", "")
        finally:
            server.kill()
    assert server.returncode == 0
    with Site(site) as opened:
        assert opened.incidents().filter(family="scan")["status"].item() == "closed"
