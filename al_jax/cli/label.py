"""`al_jax label`: the loop in a browser."""

import contextlib
import functools
import os
import signal
import threading
import webbrowser

from al_jax import parallel
from al_jax.cli import Arguments, process, workdirs
from al_jax.project.project import Project
from al_jax.web.site import open_site


def main(arguments: Arguments) -> None:
    # The worker lasts as long as the page, and should leave a GPU's memory to other commands.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    in_worker = functools.partial(
        _project_in_worker, arguments.workdir, arguments.checkpoint_seconds
    )
    server, address = open_site(
        workdirs.project(arguments),
        in_worker,
        arguments.labels,
        arguments.label_column,
        arguments.port,
    )
    print(f"Label at {address}\nEach answer is saved as you give it. Ctrl-C stops.", flush=True)
    if arguments.browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


def _project_in_worker(workdir: str, checkpoint_seconds: float) -> Project:
    process.set_up()
    project = workdirs.project(Arguments(workdir, checkpoint_seconds=checkpoint_seconds))
    parallel.announce(project.workspace.config.precision)
    return project
