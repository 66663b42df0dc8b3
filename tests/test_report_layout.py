"""The report as it is read: in a browser, on paper and through LaTeX."""

import shutil
import subprocess

import pytest
from made_up import made_up, write

# The printable width of A4, in CSS pixels.
A4 = 688


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("layout")
    data = "data.source=50%_&#$x^~{y}[z].npz"
    for number, strategy in enumerate(["random", "consistency_embedding", "logit_margin"]):
        for seed in range(3):
            accuracies = [0.3 + 0.05 * n + 0.02 * number * seed for n in range(9 - (seed == 2))]
            settings = f"strategy={strategy}", f"seed={seed}", f"budgets={'150,' * 9}", data
            made_up(root / f"runs/{strategy}{seed}", accuracies, *settings)
    made_up(root / "runs/frozen", [0.9] * 3, config="pretrained", test_images=50)
    made_up(root / "runs/frozen1", [0.9] * 3, "seed=1", config="pretrained", test_images=50)
    write(root / "out", root / "runs", pictures=False)
    return root / "out"


@pytest.mark.parametrize(("medium", "width"), [("screen", 390), ("screen", 1280), ("print", A4)])
def test_tables_are_whole_and_legends_readable(report, page, medium, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=medium)
    page.goto((report / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("td[data-column='1,350 labels']").count() == 5
    scales = page.locator("img[alt=Legend]").evaluate_all(
        "all => all.map((each) => each.getBoundingClientRect().width / each.naturalWidth)"
    )
    # The legend's text is 8 points high, at 160 dots an inch.
    assert min(scales) * 8 / 72 * 160 >= 9


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
def test_the_latex_compiles(report, tmp_path):
    shutil.copy(report / "tables.tex", tmp_path)
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + r"\input{tables}\end{document}")
    words = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
