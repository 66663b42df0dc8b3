"""The page's routes, behind its token."""

import hmac
import mimetypes
from typing import Any
from urllib.parse import urlsplit

import flask
from flask import request
from werkzeug.exceptions import HTTPException

from al_jax.data import image_files, previews
from al_jax.errors import UserError
from al_jax.project.project import Conflict
from al_jax.web import views
from al_jax.web.session import Mode, Session

SIDES = {"thumbnail": 192, "screen": 1400, "full": 8192}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
WRONG_TOKEN = (
    "This address is incomplete, or from before al_jax was started again. Your labels are saved. "
    "Open the whole address that `al_jax label` printed last."
)


def create_app(session: Session, token: str) -> flask.Flask:
    """Every address starts with the token. A cookie would reach other ports on this machine."""
    # Python takes these from Windows' registry, which may call them text that no browser runs.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("text/html", ".html")
    project, workspace = session.project, session.project.workspace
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
            flask.abort(403, WRONG_TOKEN)

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(UserError)
    def refuse(error: UserError) -> tuple[dict[str, str], int]:
        if isinstance(error, Conflict):
            return {"error": str(error), "label": error.label}, 409
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[Any, int] | HTTPException:
        # A script shows the `error` of a reply, and a person who opens an address gets a page.
        if request.accept_mimetypes.best == "application/json":
            return {"error": error.description}, error.code or 500
        return error

    @page.get("/")
    def index() -> flask.Response:
        return app.send_static_file("index.html")

    @page.get("/image")
    def image() -> flask.Response:
        row = workspace.item_of_id.get(request.args["id"])
        side = SIDES.get(request.args.get("size", "screen"))
        if row is None or side is None:
            flask.abort(404)
        try:
            content, kind = previews.encoded(
                workspace.items.read_as_listed(row), workspace.pixel_format, side
            )
        except image_files.UNREADABLE:
            flask.abort(404)
        return flask.Response(
            content, mimetype=kind, headers={"Cache-Control": "private, max-age=3600"}
        )

    @page.get("/state")
    def state() -> dict[str, Any]:
        return session.state(request.args.get("tab", ""))

    @page.get("/neighbours")
    def neighbours() -> list[dict[str, Any]]:
        return session.neighbours(request.args["id"])

    @page.get("/heat")
    def heat() -> list[list[float]]:
        return views.heat_map(session, request.args["id"])

    @page.post("/search")
    def search() -> dict[str, Any]:
        session.ready()
        return {
            "done": session.search(_field("words", str)) is not None,
            "progress": session.progress,
        }

    @page.get("/review")
    def review() -> list[dict[str, Any]]:
        return views.review(session)

    @page.get("/overview")
    def overview() -> dict[str, Any]:
        return views.overview(session)

    @page.get("/predictions.csv")
    def predictions() -> flask.Response:
        return flask.Response(views.predictions(session), mimetype="text/csv")

    @page.post("/next")
    def upcoming() -> dict[str, Any]:
        tab = _field("tab", str)
        hunts = (_field(name, str | None) for name in ("like", "more", "words"))
        mode = Mode(_field("audit", bool), *hunts)
        return session.upcoming(tab, mode) | {"state": session.state(tab)}

    @page.post("/answer")
    def answer() -> dict[str, Any]:
        tab, id, label, seen = (_field(name, str) for name in ("tab", "id", "label", "seen"))
        is_new = bool(_field("isNew", bool | None))
        session.row_of(id)  # Refuses an image that the page cannot have shown.
        audit = _field("audit", bool)
        action = project.answer(id, label, replaces=seen, audit=audit, is_new_class=is_new, by=tab)
        return {"action": action, "label": session.store.labels().label(workspace.file_hash(id))}

    @page.post("/rename")
    def rename() -> dict[str, Any]:
        tab, old, new = (_field(name, str) for name in ("tab", "old", "new"))
        return {"action": project.rename_class(old, new, by=tab)}

    @page.post("/undo")
    def undo() -> dict[str, Any]:
        return {"card": session.undo(_field("action", int))}

    app.register_blueprint(page)
    return app


def _field(name: str, kind: Any) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        raise UserError(f"The request lacks {name}.")
    return body.get(name)
