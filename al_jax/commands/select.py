"""`al_jax select`: takes in labels, learns, and writes the next images to label."""

from pathlib import Path

from al_jax import data
from al_jax.commands import Call
from al_jax.commands.project import open_project, summarise
from al_jax.errors import UserError
from al_jax.labels import writing
from al_jax.labels.matching import Names
from al_jax.project import sheets
from al_jax.project.student import Student


def main(call: Call) -> None:
    assert call.budget is not None
    if call.audit + (call.like is not None) + (call.more is not None) > 1:
        raise UserError("Give only one of --audit, --like and --more.")
    default = Path(call.workdir, "audit.csv" if call.audit else "queries.csv")
    out = writing.destination(call.out or str(default), ".csv", ".json")
    project = open_project(call)
    writing.require_free(out, project.items, project.store)
    student = Student(project)
    if call.audit:
        rows = student.audit_queries(call.budget)
    elif call.like is not None:
        rows = _like(student, call.like, call.budget)
    elif call.more is not None:
        rows = student.more_of(call.more, call.budget)
    else:
        rows = student.queries(call.budget)
    sheets.write_questions(student, rows, out, "audit" if call.audit else "queries")
    summarise(student)
    short = " No others are left." * (len(rows) < call.budget)
    print(f"Wrote {len(rows)} image(s) to label to {out}.{short}")


def _like(student: Student, example: str, budget: int) -> list[int]:
    """`example` is an id, or the path of any image."""
    project, pool = student.project, student.pool
    names, outside = Names(project.items), None
    try:
        content = names.contents[names.find(example)]
    except UserError:
        if not Path(example).expanduser().is_file():
            raise
        outside = data.open_inputs(example)
        content = outside.contents[0]
    if (row := pool.row_of_content.get(content)) is not None:
        return student.like(student.looks()[row], budget, [row])
    if outside is None or project.encoder is None or project.items.source.is_embedded:
        raise UserError(
            f"With this config and data, {example} must be a readable image in the data."
        )
    found = data.prepare(outside, project.pixel_format, project.encoder)
    return student.like(student.look_of(found.images[:1][0]), budget)
