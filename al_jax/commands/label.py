"""`al_jax label`: the loop in a browser."""

import contextlib
import logging
import multiprocessing
import os
import secrets
import signal
import threading
import webbrowser

from werkzeug.serving import make_server

from al_jax.commands import Call, process
from al_jax.commands.project import project_config
from al_jax.errors import UserError
from al_jax.experiment.workdir import Workdir
from al_jax.labelling import worker
from al_jax.labelling.desk import Desk
from al_jax.labelling.server import create_app
from al_jax.project.project import Project


def main(call: Call) -> None:
    # The worker lasts as long as the page, and should leave a GPU's memory to other commands.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    config = project_config(call)
    project = Project(Workdir(call.workdir), config, call.checkpoint_seconds)
    project.read_sheets(call.labels)
    if project.items.source.is_embedded:
        raise UserError("The page shows images, and this data holds embeddings. Use `select`.")
    desk, token = Desk(project), secrets.token_hex(16)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would repeat the token.
    server = make_server("127.0.0.1", call.port, create_app(desk, token), threaded=True)

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    settings = call.workdir, config, call.checkpoint_seconds, list(call.labels)
    learner = context.Process(
        target=worker.work, args=(theirs, process.set_up, *settings), daemon=True
    )
    learner.start()
    theirs.close()
    # On Linux a priority is inherited by threads as they start, so it is set before any has.
    if learner.pid and hasattr(os, "setpriority"):
        os.setpriority(os.PRIO_PROCESS, learner.pid, 19)
    threading.Thread(target=desk.listen, args=(ours,), daemon=True).start()

    address = f"http://127.0.0.1:{server.port}/{token}/"
    print(f"Label at {address}\nEach answer is saved as you give it. Ctrl-C stops.", flush=True)
    if call.browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
