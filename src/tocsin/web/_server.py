"""Listening on loopback until told to stop."""

import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from werkzeug.serving import WSGIRequestHandler, make_server

from tocsin.errors import InputError
from tocsin.web._app import create_app
from tocsin.web._guard import LOOPBACK
from tocsin.web._worker import Worker


class _Handler(WSGIRequestHandler):
    timeout = 60  # seconds; browsers open connections that they may never use

    def log(self, *_: object) -> None:
        """Log no request, because each holds the token."""


def serve(site: Path, *, port: int = 0, announce: Callable[[str], object] = print) -> None:
    """Serve a site's review page until Ctrl-C or SIGTERM. Port 0 picks a free one.

    `announce` is given one line, which ends with the page's address and token.
    """
    with _until_stopped(), closing(Worker(site)) as worker, _listen(port) as listener:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        app = create_app(worker, token, port)
        server = make_server(
            LOOPBACK, port, app, threaded=True, request_handler=_Handler, fd=listener.fileno()
        )
        worker.prepare()
        announce(f"Review (Ctrl-C stops) at http://{LOOPBACK}:{port}/?token={token}")
        server.serve_forever()


def _listen(port: int) -> socket.socket:
    # Werkzeug would answer a port in use by ending the process.
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"port {port}: {cause}; choose another, or 0 for a free one") from None


@contextmanager
def _until_stopped() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # signals reach only the main thread
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
