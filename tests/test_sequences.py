"""Random sequences of what people do to a project, checked against a plain model of the outcome."""

import dataclasses
import itertools
import os
import shutil
import time

import numpy as np
import pytest
from workbench import picture, read, rewrite, tag

from al_jax import Project
from al_jax.models.encoder import Encoder

STEPS = 70


@dataclasses.dataclass
class SheetOut:
    path: object
    images: dict  # By id, when it was written.


class World:
    """Images are numbers here. Each `do_` method is one thing that a person does."""

    def __init__(self, bench, seed):
        self.bench, self.rng, self.numbers = (
            bench,
            np.random.default_rng(seed),
            itertools.count(100),
        )
        self.files = {id: number for number, id in enumerate(bench.truth)}
        self.labels, self.audit = {}, set()
        self.renamed, self.old_names = set(), {}
        self.sheets, self.read_sheets, self.undoable = [], [], []
        self.do_ask()

    def choose(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def new_path(self, suffix):
        return self.bench.root / f"{next(self.numbers)}.{suffix}"

    def any_name(self):
        """A name to type, which may be from before a change, and the class that it means."""
        in_use = set(self.labels.values())
        names = {name: name for name in sorted(in_use | {"cat", "dog", "owl"} - self.renamed)}
        names |= {
            old: new for old, new in self.old_names.items() if new in in_use and old not in names
        }
        return self.choose(names.items() or [("new", "new")])

    def project(self):
        return Project(self.bench.workdir)

    def hand_back(self, path):
        self.bench.call("eval", labels=path)

    def wrote(self, path):
        images = {row["id"]: self.files[row["id"]] for row in read(path)}
        self.sheets.append(SheetOut(path, images))
        return set(images.values())

    def do_ask(self):
        self.bench.select(budget=3, out=(path := self.new_path("csv")))
        assert not self.wrote(path) & (self.audit | self.labels.keys())

    def do_audit(self):
        self.bench.select(budget=2, out=(path := self.new_path("csv")), audit=True)
        drawn = self.wrote(path)
        assert not drawn & self.labels.keys()
        self.audit |= drawn

    def do_predict(self):
        if len({self.labels[i] for i in self.taught()}) > 1:
            rows = self.bench.predict(path := self.new_path("csv"))
            given = {id: row["label"] for id, row in rows.items() if row["source"] == "given"}
            assert given == {id: self.labels[i] for id, i in self.files.items() if i in self.labels}
            self.wrote(path)

    def do_answer_or_correct_in_a_sheet(self):
        sheet = self.choose(self.sheets)
        rows = {row["id"]: row for row in read(sheet.path)}
        if rows:
            id, (typed, meant) = self.choose(rows), self.any_name()
            if typed != rows[id]["label"]:
                rows[id]["label"] = typed
                self.hand_back(rewrite(sheet.path, rows))
                self.labels[sheet.images[id]] = meant
                self.read_sheets.append(shutil.copy2(sheet.path, self.new_path("csv")))

    def do_answer_in_a_sheet_of_ones_own(self):
        # An id that is in an open question is about the image that was asked for.
        stale = {id for s in self.sheets for id, i in s.images.items() if self.files.get(id) != i}
        id, (typed, meant) = self.choose(sorted(self.files.keys() - stale)), self.any_name()
        self.hand_back(path := self.bench.sheet(self.new_path("csv"), {id: typed}))
        self.labels[self.files[id]] = meant
        self.read_sheets.append(path)

    def do_hand_back_an_old_sheet(self):
        self.hand_back(self.choose([*self.read_sheets, *(sheet.path for sheet in self.sheets)]))

    def do_answer_on_the_page(self):
        id, label = self.choose(self.files), self.any_name()[1]
        image, before = self.files[id], self.labels.get(self.files[id])
        action = self.project().answer(id, label, replaces=before or "", is_new_class=True)
        self.undoable.append((action, {image: (before, label)}, None))
        self.labels[image] = label

    def do_rename_a_class(self):
        if self.labels:
            old, new = self.choose(self.labels.values()), f"class {next(self.numbers)}"
            action = self.project().rename_class(old, new)
            changed = {image: (old, new) for image, label in self.labels.items() if label == old}
            self.undoable.append((action, changed, (old, new)))
            self.labels |= dict.fromkeys(changed, new)
            self.renamed.add(old)
            self.old_names = {k: new if v == old else v for k, v in self.old_names.items()}
            self.old_names[old] = new

    def do_undo(self):
        if not self.undoable:
            return
        action, changed, renaming = self.undoable.pop()
        if not (changed := {i: p for i, p in changed.items() if self.labels.get(i) == p[1]}):
            return
        self.project().undo(action)
        for image, (before, _) in changed.items():
            self.labels[image] = before
        self.labels = {image: label for image, label in self.labels.items() if label}
        if renaming:
            self.old_names = {}

    def do_move(self):
        id, new = self.choose(self.files), f"{next(self.numbers)}.png"
        (self.bench.photos / id).rename(self.bench.photos / new)
        self.files[new] = self.files.pop(id)

    def do_copy(self):
        id, new = self.choose(self.files), f"{next(self.numbers)}.png"
        shutil.copy(self.bench.photos / id, self.bench.photos / new)
        self.files[new] = self.files[id]

    def do_tag(self):
        tag(self.bench.photos / self.choose(self.files), str(next(self.numbers)))

    def do_edit(self):
        id, new = self.choose(self.files), next(self.numbers)
        picture("red", new).save(self.bench.photos / id)
        old, self.files[id] = self.files[id], new
        if old in self.audit and old not in self.files.values():
            self.audit.add(new)

    def do_delete(self):
        (self.bench.photos / (id := self.choose(self.files))).unlink()
        del self.files[id]

    def taught(self):
        return (self.labels.keys() & self.files.values()) - self.audit

    def check(self):
        model = self.project().model()
        images = [self.files[id] for id in model.pool.ids]
        assert sorted(images) == sorted(set(self.files.values()))
        taught = {images[row]: label for row, label in model.pool_labels.train.items()}
        assert taught == {image: self.labels[image] for image in self.taught()}
        audit = {images[row]: label for row, label in model.pool_labels.audit.items()}
        assert audit == {image: self.labels.get(image, "") for image in self.audit & {*images}}


@pytest.mark.parametrize("seed", range(int(os.environ.get("AL_JAX_TEST_SEQUENCES", 4))))
def test_the_latest_answer_stands_no_guess_is_a_label_and_no_audit_label_teaches(
    bench, monkeypatch, seed
):
    # Which images are asked for does not matter here, so no network is run.
    bench.settings["graph.views"] = False
    monkeypatch.setattr(Encoder, "_run", lambda self, _, batch: batch[:, 0, 0] / np.float32(255))
    world = World(bench, seed)
    actions = [name for name in vars(World) if name.startswith("do_")]
    actions += ["do_answer_or_correct_in_a_sheet"] * 3 + ["do_hand_back_an_old_sheet"] * 2
    for _ in range(STEPS):
        print(action := world.choose(actions))
        getattr(world, action)()
        world.check()
        time.sleep(0.005)  # Longer than a tick of the clock that files are stamped by.
