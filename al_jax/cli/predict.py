"""`al_jax predict`: a label and a confidence for each image."""

from al_jax import data
from al_jax.cli import Arguments, workdirs
from al_jax.errors import UserError
from al_jax.project.sheets import outgoing, writing


def main(arguments: Arguments) -> None:
    out = writing.destination(arguments.out, ".csv")
    if not workdirs.holds_experiment(arguments):
        project = workdirs.project_with_labels(arguments)
        count = len(project.predict(arguments.inputs, out=out))
        workdirs.summarise(project)
    elif arguments.inputs:
        items = data.open_unlabelled_inputs(arguments.inputs)
        classifier = workdirs.finished_round(arguments).classifier
        rows = outgoing.predicted(*classifier.classify(items), classifier.classes)
        outgoing.write_unrecorded_predictions(rows, out)
        count = len(rows)
    else:
        raise UserError(f"{arguments.workdir} holds an experiment. Name the images with --inputs.")
    print(f"Wrote {count} prediction(s) to {out}.")
