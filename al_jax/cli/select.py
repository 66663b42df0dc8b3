"""`al_jax select`: takes in labels, learns, and writes the next images to label."""

from pathlib import Path

from al_jax.cli import Arguments, workdirs
from al_jax.project.sheets import writing


def main(arguments: Arguments) -> None:
    default = Path(arguments.workdir, "audit.csv" if arguments.audit else "queries.csv")
    out = writing.destination(arguments.out or default, ".csv", ".xlsx", ".json")
    project = workdirs.project_with_labels(arguments)
    if arguments.audit and not arguments.budget:
        print(f"Returned {project.release_audit()} unanswered audit image(s) to the pool.")
        return
    ids = project.select(
        arguments.budget, audit=arguments.audit, like=arguments.like, more=arguments.more, out=out
    )
    workdirs.summarise(project)
    print(f"Wrote {len(ids)} image(s) to label to {out}.")
    if len(ids) < arguments.budget:
        print("No others are left.")
        if reserved := project.summary().awaiting_audit:
            print(
                f"{reserved} image(s) are reserved for the audit, and have no answer. "
                "`select --audit --budget=0` returns them to the pool."
            )
