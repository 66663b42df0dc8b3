"""`al_jax predict`: a label, a confidence and a typicality for each image."""

from al_jax import data
from al_jax.cli import Arguments, workdirs
from al_jax.errors import UserError
from al_jax.learners.typicality import ATYPICAL
from al_jax.project.sheets import outgoing, writing


def main(arguments: Arguments) -> None:
    out = writing.destination(arguments.out, ".csv")
    if not workdirs.holds_experiment(arguments):
        project = workdirs.project_with_labels(arguments)
        own = arguments.embeddings if arguments.inputs else None
        rows = project.predict(arguments.inputs, out=out, embeddings=own)
        workdirs.summarise(project)
    elif arguments.inputs:
        classifier = workdirs.finished_round(arguments).classifier_with_reference(arguments.data)
        items = data.open_unlabelled_inputs(arguments.inputs, classifier.config.data)
        predicted = outgoing.predicted(*classifier.classify(items), classifier.classes)
        outgoing.write_unrecorded_predictions(predicted, out)
        rows = outgoing.prediction_rows(predicted)
    else:
        raise UserError(f"{arguments.workdir} holds an experiment. Name the images with --inputs.")
    atypical = sum(row.typicality is not None and row.typicality < ATYPICAL for row in rows)
    warning = f" {atypical} image(s) are more unusual than {1 - ATYPICAL:.0%} of the pool."
    print(f"Wrote {len(rows)} prediction(s) to {out}.{warning if atypical else ''}")
