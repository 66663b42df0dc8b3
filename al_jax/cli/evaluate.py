"""`al_jax eval`: the accuracy of an experiment's round, or of what a person's labels taught."""

import json

from al_jax import parallel
from al_jax.cli import Arguments, workdirs
from al_jax.engine.workdir import Workdir


def main(arguments: Arguments) -> None:
    if Workdir(arguments.workdir).project_manifest.exists():
        project = workdirs.project_with_labels(arguments)
        own = arguments.embeddings if arguments.inputs else None
        grades = project.evaluate(arguments.inputs, embeddings=own)
    else:
        finished = workdirs.finished_round(arguments)
        grades = finished.evaluate(arguments.inputs, arguments.data)
    if parallel.is_leader():
        print(json.dumps(grades))
