"""`al_jax export`: a folder for `al_jax.load`."""

from al_jax.classifier import export_folder
from al_jax.cli import Arguments, workdirs


def main(arguments: Arguments) -> None:
    out = export_folder(arguments.out)
    if workdirs.holds_experiment(arguments):
        classifier = workdirs.finished_round(arguments).classifier_with_reference(arguments.data)
        classifier.save(out)
    else:
        classifier = workdirs.project_with_labels(arguments).export(out)
    print(f"Wrote a classifier of {len(classifier.classes)} classes to {out}.")
