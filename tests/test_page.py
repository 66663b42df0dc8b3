"""`al_jax label`, as a real process, through HTTP and through Chromium."""

import contextlib
import http.client
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest
from browser import SAME_WORD_SECONDS
from helpers import command, environment, overrides
from playwright.sync_api import expect
from workbench import Workbench, read

MARKUP = "<img src=x onerror=alert(1)>"


class Server:
    def __init__(self, bench, *more):
        flags = f"--workdir={bench.workdir}", f"--data={bench.photos}", *overrides(bench.settings)
        self.bench = bench
        self.process = subprocess.Popen(
            command("label", "--nobrowser", *flags, *more),
            env=environment() | {"AL_JAX_CACHE": str(bench.root / "cache")},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().split()[-1]

    def close(self):
        self.process.kill()
        # The worker shares this pipe, so it closes only once both processes have ended.
        self.process.communicate(timeout=30)

    def request(self, path, body=None, **headers):
        url = urlsplit(self.address)
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as connection:
            path = path if path.startswith("/") else url.path + path
            headers["Content-Type"] = "application/json"
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def ask(self, path, **body):
        status, content = self.request(path, body or None)
        assert status == 200, content
        return json.loads(content)

    def answer(self, id, label, seen=""):
        return self.ask("answer", id=id, label=label, seen=seen, audit=False, tab="")["action"]

    def settled(self):
        deadline = time.monotonic() + 120
        while (state := self.ask("state"))["learning"]:
            assert not state["error"]
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return self


@pytest.fixture(scope="module")
def server(tmp_path_factory, dinov2_weights):
    bench = Workbench(tmp_path_factory.mktemp("page"), dinov2_weights)
    (bench.photos / "secret.txt").write_text("not an image")
    with contextlib.closing(Server(bench)) as running:
        yield running.settled()


def test_it_answers_only_its_own_page(server):
    assert urlsplit(server.address).hostname == "127.0.0.1"
    assert server.request("state", Origin=f"http://{urlsplit(server.address).netloc}")[0] == 200
    body = {"id": "a/00.png", "label": "forged", "seen": "", "audit": False, "tab": ""}
    for path, headers in [
        ("/answer", {}),
        (f"/{'0' * 32}/answer", {}),
        ("answer", {"Host": "example.org"}),
        ("answer", {"Origin": "http://example.org"}),
        ("answer", {"Origin": "http://127.0.0.1:1"}),
    ]:
        assert server.request(path, body, **headers)[0] == 403
    assert server.request("answer", body | {"label": 3})[0] == 400
    assert "forged" not in server.bench.stored().values()


def test_it_serves_only_pool_images(server):
    assert server.request("image?id=a/00.png")[1].startswith(b"\x89PNG")
    for id in ("secret.txt", "../work/labels.sqlite", str(server.bench.photos / "a/00.png")):
        assert server.request(f"image?id={quote(id)}")[0] == 404


def test_two_tabs_get_different_images_and_overwrite_nothing_unseen(server):
    first, second = (
        [c["id"] for c in server.ask("next", tab=t, audit=False)["cards"]] for t in "12"
    )
    assert not set(first) & set(second)
    mine = server.answer(first[0], "cat")
    assert (
        server.request(
            "answer", {"id": first[0], "label": "dog", "seen": "", "audit": False, "tab": ""}
        )[0]
        == 409
    )
    theirs = server.answer(first[0], "dog", seen="cat")
    assert server.request("undo", {"action": mine})[0] == 400
    for action, left in [(theirs, "cat"), (mine, None)]:
        server.ask("undo", action=action)
        assert server.bench.stored().get(first[0]) == left


def test_a_command_beside_the_page_and_a_kill_lose_no_label(bench):
    ids = list(bench.truth)
    first = f"--labels={bench.sheet('first.csv', ids[:2])}"
    with contextlib.closing(Server(bench, first)) as server, ThreadPoolExecutor(4) as tabs:
        server.settled()
        answered = tabs.map(lambda id: server.answer(id, bench.truth[id]), ids[2:24])
        bench.select(labels=bench.sheet("a.csv", ids[24:-1]))
        assert len(set(answered)) == 22
        assert server.ask("state")["labelled"] == 35
        server.answer(ids[-1], bench.truth[ids[-1]])
    assert bench.stored() == bench.truth


def test_from_a_folder_to_predictions_by_keyboard(bench, page):
    bench.add(f"{MARKUP}.png", "red", 99)
    with contextlib.closing(Server(bench)) as server:
        problems, addresses, keys = [], [], {}
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(server.address)
        name = page.locator("#name")
        expect(name).not_to_be_empty(timeout=120_000)

        def press(key):
            before = name.text_content()
            page.keyboard.press(key)
            expect(name).not_to_have_text(before)
            expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
            return before

        def label(count):
            for _ in range(count):
                colour = bench.truth[name.text_content()]
                if colour not in keys:
                    time.sleep(SAME_WORD_SECONDS)
                    page.keyboard.type(colour)
                press(keys.get(colour, "Enter"))
                keys.setdefault(colour, str(len(keys) + 1))
            server.settled()

        label(6)
        expect(page.locator("#neighbours img")).to_have_count(8)
        skipped = press("ArrowRight")
        press("ArrowLeft")
        expect(name).to_have_text(skipped)
        label(4)
        expect(page.locator("#suggestion")).to_contain_text(bench.truth[name.text_content()])
        press(" ")
        time.sleep(SAME_WORD_SECONDS)
        page.keyboard.type(bench.truth[name.text_content()][:2])
        example = press("Enter")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#mode")).to_contain_text("Images like")

        press("ArrowUp")
        expect(page.locator("#suggestion")).to_have_text("No hints in an audit")
        label(5)
        expect(page.locator("#neighbours img")).to_have_count(0)

        server.answer(
            example,
            wrong := next(c for c in keys if c != bench.truth[example]),
            bench.truth[example],
        )
        server.settled()
        page.keyboard.press("]")
        expect(page.locator(".disputed img").first).to_have_attribute("alt", example)
        page.locator(".disputed").first.press("Enter")
        expect(page.locator("#mode")).to_contain_text(f"labelled “{wrong}”")
        # The old review stays up until the new one arrives, which must not take the focus away.
        held = []
        page.route("**/review", lambda route: held.append(route))
        with page.expect_request("**/review"):
            page.keyboard.press(keys[bench.truth[example]])
        red = page.locator("section", has=page.locator("h2", has_text="red"))
        old_button = red.get_by_text("Rename").element_handle()
        old_button.focus()
        page.unroute("**/review")
        page.wait_for_function("button => !button.isConnected", arg=old_button)
        expect(red.get_by_text("Rename")).to_be_focused()
        page.keyboard.press("Enter")
        page.keyboard.type(MARKUP + "\n")
        expect(page.locator("#review h2", has_text=MARKUP)).to_be_visible()

        page.keyboard.press("]")
        expect(page.locator("#basis")).to_contain_text("from 5 audit images")
        with page.expect_download() as download:
            page.locator("#download").press("Enter")
        download.value.save_as(bench.root / "downloaded.csv")

    rows = read(bench.root / "downloaded.csv")
    expected = {id: colour.replace("red", MARKUP) for id, colour in bench.truth.items()}
    assert {row["id"]: row["label"] for row in rows} == expected
    assert sum(row["source"] == "given" for row in rows) == 17
    assert not problems
    assert all(address.startswith((server.address, "blob:")) for address in addresses)
    assert not any(address.endswith("/x") for address in addresses)
    bench.select(labels=bench.root / "downloaded.csv")
    assert len(bench.stored()) == 17
