"""In a browser: the page answers only what the person has seen, and can undo it."""

import collections
import contextlib
import shutil
import time

import pytest
from browser import SAME_WORD_SECONDS, Site, moving_on, press, shown, type_class
from helpers import free_port
from playwright.sync_api import expect
from workbench import read

from al_jax.web.server import create_app
from al_jax.web.session import Mode

SIX = ["a/00.png", "b/01.png", "a/02.png", "b/03.png", "a/04.png", "b/05.png"]


@pytest.fixture
def serve(bench):
    with contextlib.ExitStack() as sites:
        yield lambda labels=SIX: sites.enter_context(contextlib.closing(Site(bench, labels)))


@pytest.fixture
def visit(serve, page):
    problems = []
    page.on("pageerror", lambda error: problems.append(error))

    def open_view(view="label", labels=SIX):
        site = serve(labels)
        page.goto(f"{site.address}#{view}")
        expect(page.locator(f"#{view}")).to_be_visible()
        return site

    yield open_view
    assert not problems


def added(bench):
    return {id: label for id, label in bench.stored().items() if id not in SIX}


def rename(page, old, new):
    page.locator(f"button[name='rename {old}']").click()
    page.keyboard.type(f"{new}\n")
    expect(page.locator(f"button[name='rename {old}']")).to_have_count(0)


def test_a_double_click_is_one_answer(bench, page, visit):
    visit()
    for count, button in enumerate(["#classes button", "#suggestion", "#skip"], 1):
        page.locator(button).first.hover()
        moving_on(page, lambda: (page.mouse.down(), page.mouse.up()))
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        shown(page)
        assert len(added(bench)) == count


def test_names_with_digits_are_stored_as_typed(bench, page, visit):
    visit()
    names = ["3D print", "3D print", "2", "1", "2", "12"]
    expected = {}
    for name in names:
        id = shown(page)
        time.sleep(SAME_WORD_SECONDS)
        # Until a class is a number, 2 is the key of another, and Enter shows that it was a name.
        page.keyboard.type(name + "\n" * (len(expected) == 2), delay=60)
        expect(page.locator("#typed")).to_have_value(name)
        expect(page.locator("#name")).to_have_text(id)
        expected[press(page, "Enter")] = name
    assert added(bench) == expected


def test_each_image_starts_with_an_empty_box(bench, page, visit):
    visit()
    shown(page)
    page.keyboard.type("met")
    skipped = moving_on(page, page.locator("#skip").click)
    labelled = type_class(page, "glass")
    page.keyboard.type("x")
    page.keyboard.press("Backspace")
    page.keyboard.press("Escape")
    press(page, "1")
    press(page, "Control+z")
    expect(page.locator("#typed")).to_have_value("")
    assert added(bench) == {skipped: "?", labelled: "glass"}


def test_other_keyboards_and_input_methods(bench, page, visit):
    visit()
    keyboard = page.context.new_cdp_session(page)

    def key(key, code, modifiers=0):
        text = {} if modifiers == 2 or len(key) > 1 else {"text": key}
        for kind in ("keyDown", "keyUp"):
            event = {"type": kind, "key": key, "code": code, "modifiers": modifiers, **text}
            keyboard.send("Input.dispatchKeyEvent", event)

    # French: é is where a US keyboard has 2, and 1 needs Shift.
    shown(page)
    key("é", "Digit2")
    page.keyboard.type("clat")
    expect(page.locator("#typed")).to_have_value("éclat")
    french = press(page, "Enter")
    first = moving_on(page, lambda: key("1", "Digit1", 8))
    # Russian: Ctrl-Z gives another letter.
    moving_on(page, lambda: key("3", "Digit3"))
    moving_on(page, lambda: key("я", "KeyZ", 2))
    # Japanese: the first Enter ends the word, and only the second answers.
    time.sleep(SAME_WORD_SECONDS)
    id = shown(page)
    key("Process", "KeyN")
    keyboard.send(
        "Input.imeSetComposition", {"text": "ねこ", "selectionStart": 2, "selectionEnd": 2}
    )
    key("Enter", "Enter")
    keyboard.send("Input.insertText", {"text": "猫"})
    assert press(page, "Enter") == id
    assert added(bench) == {french: "éclat", first: "red", id: "猫"}


@pytest.mark.parametrize("arrives", [False, True])
def test_an_undo_whose_reply_is_lost_undoes_only_the_slip(bench, page, visit, arrives):
    visit()
    good, slip = press(page, "1"), press(page, "2")
    page.route("**/undo", lambda route: (arrives and route.fetch(), route.abort()), times=1)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#toast")).to_contain_text("not answering")
    with page.expect_response("**/state?*"):
        shown(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#toast")).to_have_text(f"Undid “green” for {slip}")
    assert added(bench) == {good: "red"}


def test_undo_outlasts_a_reload_and_gives_the_classes_their_keys_back(bench, page, visit):
    site = visit("review")
    before, slots = bench.stored(), site.session.store.labels().slots
    rename(page, "red", "blue")
    rename(page, "green", "lime")
    assert site.session.store.labels().slots == [None, "lime", "blue"]
    page.reload()
    page.locator("button[name='rename lime']").click()
    page.locator("#cancel").focus()
    for key in ("ArrowLeft", "Control+z", "Escape"):
        page.keyboard.press(key)
    page.locator(".tile").nth(1).focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".tile").first).to_be_focused()

    for change in ("“green” to “lime”", "“red” to “blue”"):
        expect(page.locator("#review-undo")).to_have_text(f"Undo the change of {change}")
        expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
        page.locator("#review-undo").click()
        expect(page.locator("#toast")).to_have_text(f"Undid the change of {change}")
    assert (bench.stored(), site.session.store.labels().slots) == (before, slots)


def test_another_tabs_suggestion_follows_a_rename(bench, page, visit):
    site = visit()
    id = shown(page)
    site.session.project.rename_class(bench.truth[id], "renamed", by="elsewhere")
    press(page, " ")
    assert added(bench) == {id: "renamed"}


def test_the_last_images_get_a_true_message_and_a_next_step(bench, page, visit):
    audited = bench.select(budget=1, audit=True, out="audit.csv")[0]
    last = next(id for id in bench.truth if id != audited)
    visit(labels=[id for id in bench.truth if id not in (audited, last)])
    message = page.locator("#message")
    assert shown(page) == last
    page.keyboard.press("ArrowDown")
    expect(message).to_have_text("No other image is left. Press Esc to label this one.")
    page.keyboard.press("Escape")
    assert shown(page) == last
    page.keyboard.press("1")
    expect(message).to_contain_text("Only 1 image(s) of the audit are left. Press ↑")
    page.keyboard.press("ArrowUp")
    assert shown(page) == audited
    page.keyboard.press("1")
    expect(message).to_contain_text("Every image has an answer. Check them in Review")
    page.keyboard.press("ArrowLeft")
    assert shown(page) == audited
    expect(message).to_be_empty()


def test_an_image_that_cannot_be_shown_and_a_save_that_hangs_say_so(bench, page, visit):
    page.route("**/image?*size=screen", lambda route: route.abort())
    visit()
    id = shown(page)
    expect(page.locator("#message")).to_contain_text("cannot be shown")
    page.keyboard.press("1")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    page.unroute("**/image?*size=screen")
    page.keyboard.press("Escape")
    expect(page.locator("#frame img")).to_be_visible()

    held = []
    page.route("**/answer", lambda route: held.append(route))
    shown(page)
    page.keyboard.press("2")
    expect(page.locator("#waiting")).to_be_visible()
    page.keyboard.press("1")
    held[0].continue_()
    expect(page.locator("#waiting")).to_be_hidden()
    assert added(bench) == {id: "green"}


def test_review_follows_other_tabs_and_leaves_no_labelled_image_behind(bench, page, visit):
    site = visit("review")
    page.locator("button[name='rename red']").click()
    page.locator("#cancel").click()
    site.answer("a/06.png", "red")
    page.locator("button[name='image a/06.png']").click()
    assert shown(page) == "a/06.png"
    page.go_back()
    expect(page.locator("#review")).to_be_visible()
    page.get_by_role("link", name="Label").click()
    expect(page.locator("#mode")).to_be_hidden()
    assert shown(page) not in bench.stored()


def test_a_disputed_label_is_confirmed_and_the_place_in_review_is_kept(bench, page, visit):
    for number in range(36, 110):
        bench.add(f"c/{number}.png", "red", number)
    site = visit("review", bench.truth | {"b/01.png": "blue"})
    page.locator("button[name='disputed b/01.png']").click()
    shown(page)
    page.keyboard.type("blue\n")
    expect(page.locator("#review")).to_be_visible()
    site.settle()
    expect(page.locator(".disputed")).to_have_count(0)

    page.get_by_text("Show more").first.click()
    (last := page.locator("button[name='image a/00.png']")).scroll_into_view_if_needed()
    name = page.locator("section", has=last).locator(".tile").nth(70).get_attribute("name")
    page.locator(f"button[name='{name}']").click()
    shown(page)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#review h2", has_text="Skipped")).to_have_count(1)
    expect(last).to_be_in_viewport()


def test_the_last_image_and_a_class_can_both_be_hunted(bench, page, visit):
    site = visit()
    id = press(page, " ")
    page.keyboard.press("Shift+ArrowDown")
    expect(page.locator("#mode-text")).to_have_text(f"Images like {id}")
    assert bench.truth[shown(page)] == bench.truth[id]
    site.settle()
    for name in ("blue", "green"):
        page.locator("#more").select_option(name)
        expect(page.locator("#mode-text")).to_contain_text(f"“{name}”")
        assert bench.truth[shown(page)] == name


def test_progress_agrees_with_its_download_which_waits_for_a_slow_learner(bench, page, visit):
    for number in range(15):
        (bench.photos / f"broken{number}.png").touch()
        shutil.copy(bench.photos / "a/00.png", bench.photos / f"copy{number}.png")
    site = visit(
        "progress", dict.fromkeys(SIX[:1], "blue") | {id: bench.truth[id] for id in SIX[1:]}
    )
    (card, *_) = site.session.upcoming("", Mode(audit=True))["cards"]
    site.may_learn.clear()
    site.session.project.answer(card["id"], "yellow", audit=True)
    site.answer("a/06.png", "purple")
    with page.expect_download() as download:
        page.locator("#download").click()
        expect(page.locator("#download")).to_have_text("Waiting for the model…")
        site.may_learn.set()
    rows = read(download.value.path())
    counts = collections.Counter(row["label"] for row in rows)
    assert (counts["yellow"], counts["purple"] > 0) == (1, True)
    for name, count in counts.items():
        cells = page.locator("#counts tr", has=page.get_by_text(name, exact=True)).locator("td")
        expect(cells.nth(2)).to_have_text(str(count))
    expect(page.locator("#counts tr", has_text="yellow")).to_contain_text("0% of 1")
    assert page.locator("#notices").text_content().count("broken") == 15


def test_a_tab_from_before_a_restart_is_told_what_to_do(page, visit):
    site = visit()
    site.server.app = create_app(site.session, "another")
    expect(page.locator("#problem")).to_contain_text("Open the whole address")


def test_long_names_and_narrow_windows_stay_usable(bench, page, visit):
    long = "surface defect on the leading edge of the rotor blade, "
    visit(labels={id: long + bench.truth[id] for id in SIX})
    overflowing = """() => [...document.querySelectorAll("body, main, .panel, bdi, button")]
        .filter((each) => each.checkVisibility() && each.scrollWidth > each.clientWidth + 1)
        .map((each) => each.outerHTML.slice(0, 80))"""
    for width in (390, 800, 1280):
        page.set_viewport_size({"width": width, "height": 740})
        for view, part in {
            "Review": ".tile",
            "Progress": "#download",
            "Label": "#frame img",
        }.items():
            page.get_by_role("link", name=view).click()
            expect(page.locator(part).first).to_be_in_viewport(ratio=0.99)
            assert page.evaluate(overflowing) == []
        assert page.locator("#frame img").bounding_box()["width"] > 300


def test_in_firefox(bench, serve, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    from marionette_driver import By, Wait, keys, marionette

    site = serve()
    settings = {"bin": program, "headless": True, "gecko_log": str(tmp_path / "firefox.log")}
    firefox = marionette.Marionette("127.0.0.1", free_port(), **settings)
    with contextlib.ExitStack() as stack:
        stack.callback(firefox.instance.close, clean=True)
        firefox.start_session()

        def until(condition):
            return Wait(firefox, timeout=60).until(
                lambda _: firefox.execute_script(f"return {condition}")
            )

        def send(text):
            before = until("!document.body.ariaBusy && document.getElementById('name').textContent")
            firefox.actions.sequence("key", "keyboard").send_keys(text).perform()
            until(f"document.getElementById('name').textContent != {before!r}")
            return before

        firefox.navigate(site.address)
        typed, keyed = send(f"éclat{keys.Keys.ENTER}"), send("2")
        send(keys.Keys.ARROW_RIGHT)
        send(keys.Keys.ARROW_LEFT)
        assert added(bench) == {typed: "éclat", keyed: "green"}
        firefox.find_element(By.LINK_TEXT, "Review").click()
        until("document.querySelectorAll('[name^=image]').length == 8")
        firefox.find_element(By.LINK_TEXT, "Progress").click()
        until("document.querySelectorAll('#counts tr').length == 4")
