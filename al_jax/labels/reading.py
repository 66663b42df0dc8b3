"""Opens `--labels`: a sheet, a Label Studio export, or a folder of class folders."""

from pathlib import Path

from al_jax import data
from al_jax.errors import UserError
from al_jax.labels import classes, csv_files, label_studio
from al_jax.labels.sheet import Row, Sheet, refusal

UNSORTED = ("unlabelled", "unlabeled", "unsorted")


def read(name: str) -> Sheet:
    path = Path(name).expanduser().resolve()
    if path.is_dir():
        return _tree(path)
    if not path.exists():
        raise UserError(f"The labels {path} do not exist.")
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise refusal(str(path), ['it is not UTF-8 text. Save it as "CSV UTF-8".']) from None
    if path.suffix.lower() == ".json":
        return label_studio.read_json(str(path), text)
    table = csv_files.table(str(path), text)
    if "annotation_id" in table.columns:
        return label_studio.read_csv(str(path), table.records)
    return csv_files.read(str(path), table)


def _tree(root: Path) -> Sheet:
    items = data.open_catalogue(str(root))
    paths = [id.split("/") for id in items.ids.tolist()]
    has_parts = any(len(parts) > 2 and parts[0].lower() == "train" for parts in paths)
    rows = []
    for parts, content in zip(paths, items.contents.tolist(), strict=True):
        folders = parts[has_parts:-1]
        if folders and folders[0].lower() not in UNSORTED:
            id = "/".join(parts)
            rows.append(Row(id, id, classes.tidy(folders[0]), content))
    if not rows:
        raise refusal(str(root), ["its images must be in a folder for each class."])
    return Sheet(str(root), rows)
