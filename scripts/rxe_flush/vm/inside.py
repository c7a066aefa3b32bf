# SPDX-License-Identifier: GPL-2.0-or-later
"""Answering the commands that programs in the guests give."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from .agent import Order

_MAX_WAITING = 4096

_T = TypeVar("_T")


class Worker:
    """Does one thing at a time, in a thread that QEMUs may be started from.

    A QEMU ends with the thread that has started it.
    """

    def __init__(self, answer: Callable[[Sequence[str]], tuple[int, str]],
                 changing: AbstractContextManager[object]) -> None:
        self._answer = answer
        self._changing = changing
        self._work: queue.SimpleQueue[
            tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._closed = False
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, task: Callable[[], _T]) -> "Future[_T]":
        result: Future[_T] = Future()
        self._work.put((task, result))
        return result

    def take(self, order: Order) -> None:
        if self._work.qsize() >= _MAX_WAITING:
            order.reply(125, "rxe-flush: too many commands are waiting\n")
        else:
            self.submit(lambda: self.obey(order))

    def refuse_the_rest(self) -> None:
        with self._changing:
            self._closed = True

    def close(self) -> None:
        self._work.put(None)

    def obey(self, order: Order) -> None:
        try:
            with self._changing:
                if order.is_current() and not self._closed:
                    order.reply(*self._answer(order.argv))
        except Exception as error:
            order.reply(125, f"rxe-flush: the launcher failed: {error!r}\n")

    def _serve(self) -> None:
        while item := self._work.get():
            task, result = item
            try:
                result.set_result(task())
            except Exception as error:
                result.set_exception(error)
