"""Label Studio's JSON, JSON-MIN, CSV and TSV exports, from any project that classifies images."""

import collections
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import id_forms, sheet_names
from al_jax.project.sheets.sheet import Hints, Row, Sheet, refusal

# The controls in our config, and other names that people give them.
CONTROLS = ("choice", "new_class", "label", "class")
# What a flat export has beside the task's data and the answers.
EXPORT_FIELDS = {"id", "image", "sample_id", "annotation_id", "annotator", "agreement", "history"}
EXPORT_FIELDS |= {"created_at", "updated_at", "lead_time", "file_upload", sheet_names.COLUMN}
# The keys under which each kind of control has its value. The first two are made for classes.
VALUES = ("choices", "taxonomy", "text", "rating", "number")
# A result with one of these is about a region, and not the whole image.
REGIONS = {"x", "points", "rle"}


class Answer(NamedTuple):
    place: str
    data: dict[str, Any]  # The task's.
    control: str
    kind: str  # One of VALUES, "region", or "" where a flat export does not say.
    values: list[Any]
    item: int | str | None = None  # Which of the task's images: its index, or its name.


def is_export(columns: Collection[str]) -> bool:
    return "annotation_id" in columns


def read_json(path: str, text: str, hints: Hints) -> Sheet:
    passed_over: collections.Counter[str] = collections.Counter()
    try:
        exported = json.loads(text)
        # A target storage has a file for each annotation, which holds its task.
        if isinstance(exported, dict) and "result" in exported:
            exported = exported["task"] | {"annotations": [exported]}
        if isinstance(exported, dict) and "data" in exported:
            exported = [exported]
        answers: list[Answer] = []
        for number, task in enumerate(exported, 1):
            place = f"task {task.get('id', number)}"
            is_whole = isinstance(task.get("data"), dict)
            answers += _of_task(place, task, passed_over) if is_whole else _flat(place, task, hints)
        return _sheet(path, answers, hints, passed_over)
    except UserError as error:
        raise refusal(path, [str(error)]) from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise refusal(path, [f"it is not a Label Studio export ({error})."]) from None


def read_flat(path: str, records: Iterable[tuple[str, dict[str, str]]], hints: Hints) -> Sheet:
    try:
        answers = [each for place, record in records for each in _flat(place, record, hints)]
        return _sheet(path, answers, hints, collections.Counter())
    except UserError as error:
        raise refusal(path, [str(error)]) from None


def _of_task(
    place: str, task: dict[str, Any], passed_over: collections.Counter
) -> Iterator[Answer]:
    every = task.get("annotations") or task.get("completions") or []
    annotations = [each for each in every if not each.get("was_cancelled") and each["result"]]
    if every and not annotations:
        passed_over["were skipped or left empty"] += 1
    elif not every:
        has = "a draft" if task.get("drafts") else "a prediction" if task.get("predictions") else ""
        passed_over[f"have only {has}" if has else "have no annotation"] += 1
    # Where a reviewer has marked one as the truth, the others are no dispute.
    for annotation in [each for each in annotations if each.get("ground_truth")] or annotations:
        for result in annotation["result"]:
            if "value" in result:  # A relation has none.
                item = result.get("item_index", result.get("to_name"))
                control = result.get("from_name", result["type"])
                yield Answer(place, task["data"], control.lower(), *_parsed(result["value"]), item)


def _flat(place: str, record: dict[str, Any], hints: Hints) -> Iterator[Answer]:
    """The task's data and the controls' answers are side by side here."""
    for control, value in record.items():
        if control in EXPORT_FIELDS or value in ("", None) or _is_image(value, hints):
            continue
        if isinstance(value, str) and value.startswith(('{"', '["', '[{"')):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                raise UserError(f"{place}: its {control} is not whole JSON.") from None
        for each in value if isinstance(value, list) else [value]:
            yield Answer(place, record, control.lower(), *_parsed(each), None)


def _parsed(value: Any) -> tuple[str, list[Any]]:
    if not isinstance(value, dict):
        return "", [value]
    kind = next((key for key in VALUES if key in value), None)
    if kind is None or REGIONS & value.keys():
        return "region", []
    return kind, value[kind] if isinstance(value[kind], list) else [value[kind]]


def _sheet(
    path: str, answers: list[Answer], hints: Hints, passed_over: collections.Counter
) -> Sheet:
    controls = _controls(answers, hints)
    chosen = [answer for answer in answers if answer.control in controls]
    # A taxonomy's class is its last name, unless two branches end alike.
    branches = {tuple(v) for answer in chosen for v in answer.values if isinstance(v, list) and v}
    leaves = collections.Counter(branch[-1] for branch in branches)
    rows = []
    for answer in chosen:
        sheet_name = sheet_names.read(str(answer.data.get(sheet_names.COLUMN, "")))
        for value in answer.values:
            if isinstance(value, list):
                value = value[-1] if value and leaves[value[-1]] == 1 else " / ".join(value)
            label = classes.tidy(str(value))
            rows.append(Row(answer.place, _image(answer, hints), label, sheet_name=sheet_name))
    answered = {row.place for row in rows}
    for answer in answers:
        # In a flat export, such a value may as well be the task's own data.
        if answer.kind and answer.place not in answered:
            rows.append(Row(answer.place, "", "", other_text=f"the control {answer.control}"))
    remarks = [f"{count} task(s) {what}" for what, count in passed_over.items()]
    if controls and (others := sorted({answer.control for answer in answers} - controls)):
        remarks.append(f"the class is from {', '.join(sorted(controls))}, not {', '.join(others)}")
    return Sheet(path, rows, has_annotators=True, remarks=tuple(remarks))


def _controls(answers: list[Answer], hints: Hints) -> set[str]:
    """The ones that give the class: the named one, ours, or the only one that could."""
    kinds = {answer.control: answer.kind for answer in answers if answer.kind != "region"}
    if hints.column:
        if (named := hints.column.strip().lower()) not in kinds:
            raise UserError(f"it has no answer to {hints.column!r}, only to {', '.join(kinds)}.")
        return {named}
    if answers and not kinds:
        raise UserError("its annotations mark regions, and none gives a whole image a class.")
    candidates = kinds.keys() & set(CONTROLS)
    if candidates:
        return candidates
    candidates = {name for name, kind in kinds.items() if kind in (*VALUES[:2], "")}
    if len(candidates) != 1 and kinds:
        names = ", ".join(sorted(candidates or kinds))
        raise UserError(f"it has answers to {names}. Name the class's: --label_column=NAME.")
    return candidates


def _image(answer: Answer, hints: Hints) -> str:
    data = answer.data
    if data.get("sample_id", "") != "":
        return str(data["sample_id"])
    images = {key: value for key, value in data.items() if _is_image(value, hints)}
    images = images or {key: data[key] for key in ("image",) if key in data}
    if len(images) > 1:
        # Of a task's fields, those that hold our images, and then the one that the control is for.
        known = {key: value for key, value in images.items() if hints.likeness(str(value))}
        images = known or images
        names = {id_forms.plain(str(value)).rpartition("/")[2][-12:] for value in images.values()}
        key = next((key for key in (answer.item, "image") if key in images), None)
        if key is None and len(names) > 1:
            raise UserError(f"{answer.place} has several images, in {' and '.join(images)}.")
        images = {"": images[key or next(iter(images))]}
    if not images:
        raise UserError(f"{answer.place} names no image. Its data has {', '.join(data)}.")
    (image,) = images.values()
    if isinstance(image, str) and image.startswith('["'):
        image = json.loads(image)
    if not isinstance(image, list):
        return str(image)
    if isinstance(answer.item, int) or len(image) == 1:
        return str(image[answer.item if isinstance(answer.item, int) else 0])
    raise UserError(
        f"{answer.place} has {len(image)} images, and does not say which its answer is for. "
        'Set perItem="true" on the control, and export as JSON.'
    )


def _is_image(value: Any, hints: Hints) -> bool:
    if isinstance(value, list):
        return bool(value) and _is_image(value[0], hints)
    if not isinstance(value, str):
        return False
    first = value.removeprefix('["').partition('"')[0]
    paths = id_forms.originals(first[:4096])
    return hints.likeness(first) == 2 or any(map(id_forms.has_suffix, paths))
