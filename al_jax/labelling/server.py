"""The page's routes, behind its token."""

import hmac
import mimetypes
from typing import Any
from urllib.parse import urlsplit

import flask
from flask import request

from al_jax.data import image_files, previews
from al_jax.errors import UserError
from al_jax.labelling import views
from al_jax.labelling.desk import Desk, Overtaken

SIDES = {"thumbnail": 192, "screen": 1400, "full": 8192}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(desk: Desk, token: str) -> flask.Flask:
    """Every address starts with the token. A cookie would reach other ports on this machine."""
    # Python takes these from Windows' registry, which may call them text that no browser runs.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("text/html", ".html")
    app = flask.Flask(__name__, static_url_path=f"/{token}/static")
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    page = flask.Blueprint("page", __name__, url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
        # Any port will do, for the sake of SSH tunnels.
        if urlsplit(f"//{request.host}").hostname not in ("127.0.0.1", "localhost", "::1"):
            flask.abort(403, "This page answers only on loopback.")
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403, "Other sites may not use this page.")
        if not hmac.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            flask.abort(403, "Open the whole address that `al_jax label` printed.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(UserError)
    def refuse(error: UserError) -> tuple[dict[str, str], int]:
        if isinstance(error, Overtaken):
            return {"error": str(error), "label": error.label}, 409
        return {"error": str(error)}, 400

    @page.get("/")
    def index() -> flask.Response:
        return app.send_static_file("index.html")

    @page.get("/image")
    def image() -> flask.Response:
        row = desk.item_of_id.get(request.args["id"])
        side = SIDES.get(request.args.get("size", "screen"))
        if row is None or side is None:
            flask.abort(404)
        try:
            content, kind = previews.encoded(
                desk.project.items.read(row), desk.project.pixel_format, side
            )
        except image_files.UNREADABLE:
            flask.abort(404)
        return flask.Response(
            content, mimetype=kind, headers={"Cache-Control": "private, max-age=3600"}
        )

    @page.get("/state")
    def state() -> dict[str, Any]:
        return desk.state()

    @page.get("/neighbours")
    def neighbours() -> list[dict[str, Any]]:
        return desk.neighbours(request.args["id"])

    @page.get("/review")
    def review() -> list[dict[str, Any]]:
        return views.review(desk)

    @page.get("/overview")
    def overview() -> dict[str, Any]:
        return views.overview(desk)

    @page.get("/predictions.csv")
    def predictions() -> flask.Response:
        return flask.Response(views.predictions(desk), mimetype="text/csv")

    @page.post("/next")
    def upcoming() -> dict[str, Any]:
        cards = desk.upcoming(_field("tab", str), _field("audit", bool), _field("like", str | None))
        return {"cards": cards, "state": desk.state()}

    @page.post("/answer")
    def answer() -> dict[str, Any]:
        texts = _field("id", str), _field("label", str), _field("seen", str)
        return {"action": desk.answer(*texts, _field("audit", bool))}

    @page.post("/rename")
    def rename() -> dict[str, Any]:
        return {"action": desk.rename(_field("old", str), _field("new", str))}

    @page.post("/undo")
    def undo() -> dict[str, Any]:
        if not 0 < (action := _field("action", int)) < 2**63:
            flask.abort(400)
        desk.undo(action)
        return {}

    app.register_blueprint(page)
    return app


def _field(name: str, kind: Any) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        raise UserError(f"The request lacks {name}.")
    return body.get(name)
