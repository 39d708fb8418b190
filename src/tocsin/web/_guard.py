"""Who may use the page, and what the page may do.

The token travels in every address and never in a cookie, because a browser sends a cookie of
127.0.0.1 to every port there, other users' servers included.
"""

import secrets
from typing import Any

from flask import Flask, Response, request

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 16_384

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Under no-referrer, browsers would send the page's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, token: str, port: int) -> None:
    """Refuse all but the analyst's own requests, and put the token into the page's links."""
    suffix = "" if port == 80 else f":{port}"
    hosts = {LOOPBACK + suffix, "localhost" + suffix}
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def admit() -> Response | None:
        # Another name for this address is a site elsewhere that has pointed its DNS here.
        host = request.headers.get("Host", "").lower()
        if host not in hosts:
            return _refusal(403, f"This page answers only at {LOOPBACK}{suffix}.")
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            return _refusal(403, "This page takes no requests from other pages.")
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            return _refusal(403, "Open the whole address that `tocsin review --web` printed.")
        if max(request.content_length or 0, len(request.query_string)) > MAX_REQUEST_BYTES:
            return _refusal(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes at most.")
        return None

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.url_defaults
    def add_token(_: str, values: dict[str, Any]) -> None:
        values["token"] = token


def _refusal(status: int, message: str) -> Response:
    # Not the usual error page, whose links would give the token away.
    return Response(message + "\n", status, mimetype="text/plain")
