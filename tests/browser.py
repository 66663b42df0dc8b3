"""The labelling page, served and taught by threads of the test's own process."""

import contextlib
import threading
import time

from playwright.sync_api import expect
from werkzeug.serving import make_server

from al_jax.commands import Call
from al_jax.commands.project import open_project
from al_jax.labelling import worker
from al_jax.labelling.desk import Desk
from al_jax.labelling.server import create_app

expect.set_options(timeout=30_000)
# A letter that follows a class's key sooner than this goes on with a name.
SAME_WORD_SECONDS = 0.5


class Stopped(Exception):
    pass


class Site:
    def __init__(self, bench, labels=None):
        """`labels` are taken in first, as `Workbench.sheet` takes them."""
        self.bench, self.may_learn, self._stopped = bench, threading.Event(), False
        self.may_learn.set()
        bench.select(budget=1, labels=[str(bench.sheet("first.csv", labels))] if labels else [])
        self.desk = Desk(open_project(Call(str(bench.workdir))))
        self.server = make_server("127.0.0.1", 0, create_app(self.desk, "token"), threaded=True)
        self.address = f"http://127.0.0.1:{self.server.port}/token/"
        self._learning = open_project(Call(str(bench.workdir)))
        self._threads = [
            threading.Thread(target=self._learn),
            threading.Thread(target=self.server.serve_forever, args=(0.02,)),
        ]
        for thread in self._threads:
            thread.start()
        self.settle()

    def _learn(self):
        store, labels = self._learning.store, self._learning.store.labels

        def labels_when_allowed():
            self.may_learn.wait()
            if self._stopped:
                raise Stopped
            return labels()

        store.labels = labels_when_allowed
        with contextlib.suppress(Stopped):
            worker._learn_forever(self._learning, lambda *pair: setattr(self.desk, *pair))

    def settle(self):
        while not self.desk.lesson or self.desk.lesson.version != self.desk.store.labels().version:
            assert self._threads[0].is_alive()
            time.sleep(0.02)

    def close(self):
        self._stopped = True
        self.may_learn.set()
        self.server.shutdown()
        for thread in self._threads:
            thread.join()

    def answer(self, id, label):
        """As from another tab."""
        self.desk.state("elsewhere")
        return self.desk.answer(
            "elsewhere", id, label, self.bench.stored().get(id, ""), False, True
        )


def shown(page):
    """The id of the image in the labelling view, once keys would answer it."""
    expect(page.locator("#name")).not_to_be_empty()
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
    return page.locator("#name").text_content()


def moving_on(page, action):
    """Does something that brings another image, and returns the id of the one before."""
    before = shown(page)
    action()
    expect(page.locator("#name")).not_to_have_text(before)
    shown(page)
    return before


def press(page, key):
    return moving_on(page, lambda: page.keyboard.press(key))


def type_class(page, name):
    time.sleep(SAME_WORD_SECONDS)
    page.keyboard.type(name, delay=20)
    expect(page.locator("#typed")).to_have_value(name)
    return press(page, "Enter")
