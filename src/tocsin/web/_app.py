"""The Flask application: what every request goes through before and after its view."""

from pathlib import Path

from flask import Flask, Response, abort, g, request, send_file, url_for
from werkzeug.exceptions import HTTPException

from tocsin.errors import InputError
from tocsin.outputs import PAGES, page_environment
from tocsin.site import Site
from tocsin.web._guard import guard
from tocsin.web._views import STAMP_HEADER, views
from tocsin.web._worker import Worker

_HERE = Path(__file__).parent
_ASSETS = {
    path.name: path
    for path in (PAGES / "tocsin.css", PAGES / "copy.js", *(_HERE / "static").iterdir())
}
# Stated here, because some systems' own tables call a script plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app(worker: Worker, token: str, port: int) -> Flask:
    app = Flask(__name__, static_folder=None)
    guard(app, token, port)
    app.register_blueprint(views)
    templates = page_environment(_HERE / "pages")
    templates.globals |= {"url_for": url_for, "token": token, "name": worker.folder.resolve().name}

    @app.get("/assets/<name>")
    def asset(name: str) -> Response:
        path = _ASSETS.get(name) or abort(404)
        # Each run has a new token, and so new addresses.
        return send_file(path, _TYPES[path.suffix], max_age=86400)

    @app.before_request
    def open_site() -> Response | None:
        if request.blueprint is None:
            return None
        try:
            g.worker, g.templates, g.stamp = worker, templates, worker.stamp()
        except OSError as error:
            raise InputError(f"{worker.folder}: {error.strerror}") from error
        if request.headers.get(STAMP_HEADER) == g.stamp:
            return Response(status=204)
        g.site = Site(worker.folder)
        return None

    @app.teardown_request
    def close_site(_: BaseException | None) -> None:
        if site := g.pop("site", None):
            site.close()

    def problem(message: str | None, status: int | None) -> Response:
        return Response(templates.get_template("problem.html").render(message=message), status)

    app.register_error_handler(InputError, lambda error: problem(str(error), 400))
    app.register_error_handler(HTTPException, lambda error: problem(error.description, error.code))
    return app
