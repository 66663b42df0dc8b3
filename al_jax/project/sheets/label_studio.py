"""Label Studio's tasks and labelling config."""

import json
from collections.abc import Sequence
from urllib.parse import quote
from xml.etree import ElementTree

from al_jax.project.sheets import sheet_names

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
