"""The server's questions to the worker, each with a future for its reply."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from al_jax.errors import UserError
from al_jax.web.messages import Question, Reply


class Questions:
    def __init__(self, send: Callable[[Question], None]) -> None:
        self._send, self._sending = send, threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, Future] = {}

    def ask(self, topic: Any, about: Any = None) -> Future:
        with self._sending:
            question = Question(next(self._numbers), topic, about)
            future: Future = Future()
            self._waiting[question.number] = future
            try:
                self._send(question)
            except OSError as error:
                raise UserError("Learning has stopped. Your labels are safe.") from error
        return future

    def receive(self, reply: Reply) -> None:
        future = self._waiting.pop(reply.number)
        if reply.error:
            future.set_exception(UserError(reply.error))
        else:
            future.set_result(reply.value)
