"""`al_jax select`: takes in labels, learns, and writes the next images to label."""

from pathlib import Path

from al_jax import data
from al_jax.commands import Call
from al_jax.commands.project import open_project, summarise
from al_jax.errors import UserError
from al_jax.labels import label_studio, writing
from al_jax.labels.matching import Names
from al_jax.project import sheets
from al_jax.project.student import Student


def main(call: Call) -> None:
    assert call.budget is not None
    if call.audit + (call.like is not None) + (call.more is not None) > 1:
        raise UserError("Give only one of --audit, --like and --more.")
    if not (call.budget or call.audit):
        raise UserError("--budget must be 1 or more.")
    default = Path(call.workdir, "audit.csv" if call.audit else "queries.csv")
    out = writing.destination(call.out or str(default), ".csv", ".json")
    project = open_project(call)
    writing.require_taken_in(out, project.items, project.store)
    if not call.budget:
        print(f"Returned {project.release_audit()} unanswered audit image(s) to the pool.")
        return
    student = Student(project)
    if call.audit:
        rows = student.audit_queries(call.budget)
    elif call.like is not None:
        rows = _like(student, call.like, call.budget)
    elif call.more is not None:
        rows = student.more_of(call.more, call.budget)
    else:
        rows = student.queries(call.budget)
    _write(student, rows, out, "audit" if call.audit else "queries")
    summarise(student)
    print(f"Wrote {len(rows)} image(s) to label to {out}.")
    if len(rows) < call.budget:
        reserved = len(rows) if call.audit else student.standing.awaited
        print(
            f"No others are left, and {reserved} that have no answer are reserved for the audit. "
            "`select --audit --budget=0` returns them to the pool."
            if reserved
            else "No others are left."
        )


def _write(student: Student, rows: list[int], out: Path, kind: str) -> None:
    project, pool = student.project, student.pool
    asked = {pool.ids[row]: pool.contents[row] for row in rows}
    if is_json := out.suffix.lower() == ".json":
        render = sheets.label_studio_tasks(list(asked), project.items, project.pixel_format)
    else:
        render = sheets.labels_csv(dict.fromkeys(asked, ""))
    sheets.write(kind, asked, render, out, project.items, project.store)
    if is_json:
        writing.write(out.with_suffix(".xml"), label_studio.config(student.labels.classes))


def _like(student: Student, example: str, budget: int) -> list[int]:
    """`example` is an id, or the path of any image."""
    project, pool = student.project, student.pool
    names, outside = Names(project.items), None
    try:
        content = names.content(names.find(example))
    except UserError:
        if not Path(example).expanduser().is_file():
            raise
        outside = data.open_inputs(example)
        content = outside.contents[0]
    if (row := pool.row_of_image.get(student.labels.image(content))) is not None:
        return student.like(student.looks()[row], budget, [row])
    if outside is None or project.encoder is None or project.items.source.is_embedded:
        raise UserError(
            f"With this config and data, {example} must be a readable image in the data."
        )
    found = data.prepare(outside, project.pixel_format, project.encoder)
    return student.like(student.look_of(found.images[:1][0]), budget)
