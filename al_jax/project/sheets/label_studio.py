"""Label Studio's tasks and labelling config, and its JSON, JSON-MIN and CSV exports."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import sheet_names
from al_jax.project.sheets.sheet import Row, Sheet, refusal

# The controls in our config, and other names that people give them.
CONTROLS = ("choice", "new_class", "label", "class")
EXPORT_FIELDS = {"id", "image", "sample_id", "annotation_id", "annotator", "agreement", "history"}
EXPORT_FIELDS |= {"created_at", "updated_at", "lead_time", sheet_names.COLUMN}
LOCAL_FILES = "/data/local-files/?d="


def local_address(folder_name: str, id: str) -> str:
    return LOCAL_FILES + quote(f"{folder_name}/{id}")


def tasks(images: dict[str, str], sheet_name: str) -> bytes:
    """From the address of each id's image. With no predictions, nothing suggests an answer."""
    listed = [
        {"data": {"image": address, "sample_id": id, sheet_names.COLUMN: sheet_name}}
        for id, address in images.items()
    ]
    return json.dumps(listed, indent=1).encode()


def config(names: Sequence[str]) -> bytes:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    if names:
        choices = ElementTree.SubElement(view, "Choices", name="choice", toName="image")
        for name in names:
            # Label Studio reads a dollar sign in a value as a variable, and exports the alias.
            alias = {"alias": name} if "$" in name else {}
            ElementTree.SubElement(choices, "Choice", {"value": name.replace("$", "＄"), **alias})
    typed = {"placeholder": "A new class, then Enter", "rows": "1", "maxSubmissions": "1"}
    ElementTree.SubElement(view, "TextArea", typed, name="new_class", toName="image")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode").encode() + b"\n"


def read_json(path: str, text: str) -> Sheet:
    try:
        exported = json.loads(text)
        rows = [row for number, task in enumerate(exported, 1) for row in _task(number, task)]
    except UserError as error:
        raise refusal(path, [str(error)]) from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise refusal(path, [f"it is not a Label Studio export ({error})."]) from None
    return Sheet(path, rows, has_annotators=True)


def read_csv(path: str, records: list[tuple[str, dict[str, str]]]) -> Sheet:
    try:
        rows = [row for place, record in records for row in _flat(place, record)]
    except UserError as error:
        raise refusal(path, [str(error)]) from None
    return Sheet(path, rows, has_annotators=True)


def _task(number: int, task: dict[str, Any]) -> Iterator[Row]:
    place = f"task {task.get('id', number)}"
    if "data" not in task:
        yield from _flat(place, task)
        return
    for annotation in task.get("annotations") or ():
        if annotation.get("was_cancelled"):
            continue
        for result in annotation["result"]:
            if result["type"] == "choices" or result.get("from_name") == "new_class":
                yield from _rows(place, task["data"], result["value"])
            else:
                yield Row(place, "", "", other_text=f"a {result['type']} control")


def _flat(place: str, record: dict[str, Any]) -> Iterator[Row]:
    if not record.keys() & set(CONTROLS) and (others := record.keys() - EXPORT_FIELDS):
        raise UserError(f"{place} has no `choice`. If {min(others)} is the label, rename it.")
    for control in CONTROLS:
        value = record.get(control)
        if isinstance(value, str) and value.startswith(('{"choices"', '{"text"', '["')):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                raise UserError(f"{place}: its {control} is not whole JSON.") from None
        if value:
            yield from _rows(place, record, value)


def _rows(place: str, data: dict[str, Any], value: Any) -> Iterator[Row]:
    if isinstance(value, dict):
        value = value.get("choices") or value.get("text") or []
    id = str(data["sample_id"]) if data.get("sample_id", "") != "" else _path(data.get("image", ""))
    for name in value if isinstance(value, list) else [value]:
        sheet_name = sheet_names.read(str(data.get(sheet_names.COLUMN, "")))
        yield Row(place, id, classes.tidy(str(name)), sheet_name=sheet_name)


def _path(address: str) -> str:
    if LOCAL_FILES in address:
        return unquote(address.partition(LOCAL_FILES)[2])
    # An upload loses its folder, and gains eight hex digits.
    return re.sub(r"^.*/upload/(\d+/)?([0-9a-f]{8}-)?", "", unquote(address))
