"""The labelling page, served and taught by threads of the test's own process."""

import queue
import threading
import time

from playwright.sync_api import expect
from werkzeug.serving import make_server

from al_jax import Project
from al_jax.web import worker
from al_jax.web.server import create_app
from al_jax.web.session import Session

expect.set_options(timeout=30_000)
# A letter that follows a class's key sooner than this goes on with a name.
SAME_WORD_SECONDS = 0.5


class Site:
    def __init__(self, bench, labels=None):
        """`labels` are taken in first, as `Workbench.sheet` takes them."""
        self.bench, self.may_learn, self._stopped = bench, threading.Event(), threading.Event()
        self.may_learn.set()
        self._questions = queue.SimpleQueue()
        bench.select(budget=1, labels=[str(bench.sheet("first.csv", labels))] if labels else [])
        self.session = Session(Project(bench.workdir), self._questions.put)
        self.server = make_server("127.0.0.1", 0, create_app(self.session, "token"), threaded=True)
        self.address = f"http://127.0.0.1:{self.server.port}/token/"
        self._learning = Project(bench.workdir)
        self._threads = [
            threading.Thread(target=self._learn),
            threading.Thread(target=self.server.serve_forever, args=(0.02,)),
        ]
        for thread in self._threads:
            thread.start()
        self.settle()

    def _learn(self):
        project, model = self._learning, self._learning.model

        def model_when_allowed():
            self.may_learn.wait()
            return model()

        project.model = model_when_allowed
        worker.learn(project, self.session.receive, iter(self._questions.get, None), self._stopped)

    def settle(self):
        while self.session.state("settling")["learning"]:
            assert self._threads[0].is_alive()
            time.sleep(0.02)

    def close(self):
        self._stopped.set()
        self._questions.put(None)
        self.may_learn.set()
        self.server.shutdown()
        for thread in self._threads:
            thread.join()

    def answer(self, id, label):
        """As from another tab."""
        self.session.state("elsewhere")
        before = self.bench.stored().get(id, "")
        return self.session.project.answer(
            id, label, replaces=before, is_new_class=True, by="elsewhere"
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
