"""Starts the page's two halves: a server in this process, and a worker in another."""

import logging
import multiprocessing
import os
import secrets
import threading
from collections.abc import Callable, Sequence

from werkzeug.serving import BaseWSGIServer, make_server

from al_jax.errors import UserError
from al_jax.project.project import Project
from al_jax.web import worker
from al_jax.web.server import create_app
from al_jax.web.session import Session


def open_site(
    project: Project,
    open_in_worker: Callable[[], Project],
    sheets: Sequence[str],
    column: str | None,
    port: int,
) -> tuple[BaseWSGIServer, str]:
    """A server that is yet to be run, and the page's address.

    `open_in_worker` must pickle. The worker takes in the `sheets` before the first question.
    """
    if not project.workspace.items.has_images:
        raise UserError("The page shows images, and this data holds embeddings. Use `select`.")
    project.check_labels(*sheets, column=column)
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    session, token = Session(project, ours.send), secrets.token_hex(16)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would repeat the token.
    server = make_server("127.0.0.1", port, create_app(session, token), threaded=True)

    process = context.Process(
        target=worker.work, args=(theirs, open_in_worker, sheets, column), daemon=True
    )
    process.start()
    theirs.close()
    # On Linux a priority is inherited by threads as they start, so it is set before any has.
    if process.pid and hasattr(os, "setpriority"):
        os.setpriority(os.PRIO_PROCESS, process.pid, 19)
    threading.Thread(target=session.listen, args=(ours,), daemon=True).start()
    return server, f"http://127.0.0.1:{server.port}/{token}/"
