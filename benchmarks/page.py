"""The time from a key press to the next image on the screen, while the model learns.

    python -m benchmarks.page FOLDER [SECONDS_BETWEEN_KEYS]

It needs Chromium on the PATH. The answers are arbitrary, and go to a scratch work directory.
"""

import shutil
import subprocess
import sys
import tempfile

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

PRESSES = 200
CLASSES = "abcde"
# The frame after the one that first holds the new image starts once that one has been painted.
STOPWATCH = """() => {
  window.timings = [];
  let pressed, learning;
  addEventListener("keydown", (event) => {
    pressed = event.timeStamp;
    learning = document.getElementById("activity").textContent === "Learning";
  }, true);
  const stop = () => timings.push([performance.now() - pressed, learning]);
  new MutationObserver(() => requestAnimationFrame(() => requestAnimationFrame(stop)))
    .observe(document.getElementById("name"), { childList: true });
}"""


def press(page: Page, key: str, pause: float) -> None:
    before = page.locator("#name").text_content() or ""
    page.keyboard.press(key)
    page.wait_for_timeout(1000 * pause)
    expect(page.locator("#name")).not_to_have_text(before)


def main(folder: str, pause: float) -> None:
    with tempfile.TemporaryDirectory() as work, sync_playwright() as driver:
        words = ["label", f"--workdir={work}", f"--data={folder}", "--nobrowser"]
        server = subprocess.Popen([sys.executable, "-m", "al_jax", *words], stdout=subprocess.PIPE)
        try:
            flags = ["--disable-background-networking", "--disable-component-update"]
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            page = browser.new_page()
            page.goto(server.stdout.readline().split()[-1].decode())
            expect(page.locator("#name")).not_to_be_empty(timeout=3_600_000)
            for name in CLASSES:
                page.keyboard.type(name)
                press(page, "Enter", pause)
            page.evaluate(STOPWATCH)
            for number in range(PRESSES):
                press(page, str(1 + number % len(CLASSES)), pause)
            times, learning = np.array(page.evaluate("timings")).T
        finally:
            server.terminate()
            server.wait()
    median, high, most = np.percentile(times, [50, 95, 100])
    print(f"{len(times)} presses, {learning.mean():.0%} of them while the model learnt:")
    print(f"median {median:.0f} ms, 95th percentile {high:.0f} ms, longest {most:.0f} ms")


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 0.3)
