"""Makes 0.2.0.tar.xz, for tests/test_releases.py. Run it with the code and tests of 959f5b6:

PYTHONPATH=CHECKOUT/tests python tests/releases/make_0_2_0.py
"""

import json
import shutil
import tarfile
import time
from pathlib import Path

from al_jax.commands import Call, export
from al_jax.labels.store import Answer, LabelStore
from helpers import run_here
from workbench import Workbench, write_dinov2_weights

ROOT = Path("/tmp/release")

shutil.rmtree(ROOT, ignore_errors=True)
(ROOT / "weights").mkdir(parents=True)
bench = Workbench(ROOT, write_dinov2_weights(ROOT / "weights"))
first = bench.start()
for id in first[:2]:
    (ROOT / "tree" / bench.truth[id]).mkdir(parents=True, exist_ok=True)
    shutil.copy(bench.photos / id, ROOT / "tree" / bench.truth[id])
bench.select(labels=ROOT / "tree")
audit = bench.select(budget=8, out="audit.csv", audit=True)
bench.select(labels=bench.sheet("audit answers.csv", audit[:5]))
time.sleep(2)

# A correction on the page, and then sheets that are still out.
store = LabelStore(bench.workdir / "labels.sqlite")
with store.transaction() as labels:
    content = next(c for c, answer in labels.answers.items() if answer.id == first[0])
    store.add([Answer(content, first[0], "purple")], "page")
bench.select(budget=4, out="open.csv")
bench.predict()
(ROOT / "stored.json").write_text(json.dumps(bench.stored()))

for number, (id, colour) in enumerate(bench.truth.items()):
    (folder := ROOT / "set" / ("train" if number < 30 else "valid") / colour).mkdir(
        parents=True, exist_ok=True
    )
    shutil.copy(bench.photos / id, folder)
quick = {"initial": "random", "strategy": "random", "budgets": (9,)}
run_here(ROOT / "network", "small_images", ROOT / "set", **quick, model="plugins:Tiny", steps=30,
         batch_size=8, data__image_size=8)  # fmt: skip
run_here(ROOT / "frozen", "pretrained", "digits", **quick, **bench.settings, data__pool_size=40,
         data__test_size=20)  # fmt: skip
export.main(Call(str(ROOT / "network"), out=str(ROOT / "export")))
bench.workdir = ROOT / "network"
bench.call(
    "predict", config=None, overrides=(), data=None, inputs=bench.photos, out=ROOT / "run.csv"
)

shutil.rmtree(ROOT / "weights")  # The tests make the same ones.
with tarfile.open(Path(__file__).with_name("0.2.0.tar.xz"), "w:xz") as archive:
    archive.add(ROOT, ".")
