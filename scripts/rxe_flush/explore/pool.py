# SPDX-License-Identifier: GPL-2.0-or-later
"""Running trials on all the host's cores, with a set of guests for each."""

import contextlib
import multiprocessing
import os
from collections.abc import Generator, Iterable
from multiprocessing.connection import Connection, wait
from pathlib import Path

from ..errors import Error
from . import copies
from .trial import Outcome, Runner, Subject, Trial

_MAX_AHEAD = 64  # trials that may end while an earlier one still runs


class Pool:
    def __init__(self, subject: Subject, cores: list[int],
                 scratch: Path) -> None:
        """It forks, so there must be no threads yet."""
        self._workers: dict[Connection, multiprocessing.process.BaseProcess]
        self._workers = {}
        self._busy: set[Connection] = set()
        for core in cores:
            ours, theirs = multiprocessing.Pipe()
            (folder := scratch / f"core{core}").mkdir()
            worker = multiprocessing.get_context("fork").Process(
                target=_serve, args=[theirs, [*self._workers, ours], subject,
                                     core, folder])
            worker.start()
            theirs.close()
            self._workers[ours] = worker

    def close(self) -> None:
        for worker in self._workers.values():
            worker.terminate()
        for connection, worker in self._workers.items():
            worker.join()
            connection.close()

    def run(self, trials: Iterable[Trial]) -> Generator[Outcome, None, None]:
        """Yield in the trials' order, so that cores change no result."""
        waiting = enumerate(trials)
        running: dict[Connection, int] = {}
        ended: dict[int, Outcome] = {}
        due, exhausted = 0, False
        while True:
            for connection in self._workers.keys() - self._busy:
                if len(ended) >= _MAX_AHEAD:
                    break
                if exhausted := not (item := next(waiting, None)):
                    break
                running[connection], trial = item
                self._busy.add(connection)
                with contextlib.suppress(OSError):  # its answer says why
                    connection.send(trial)
            if exhausted and not running:
                return
            for connection in self._busy & {*wait(self._busy)}:
                outcome = self._receive(connection)
                # Or else it is of a search that has ended.
                if connection in running:
                    ended[running.pop(connection)] = outcome
            while due in ended:
                yield ended.pop(due)
                due += 1

    def _receive(self, connection: Connection) -> Outcome:
        self._busy.remove(connection)
        try:
            answer: Outcome | tuple[int, str] = connection.recv()
        except (EOFError, OSError):
            raise Error("a process that was running seeds has died") from None
        if isinstance(answer, Outcome):
            return answer
        error = Error(answer[1])
        error.status = answer[0]
        raise error


def _serve(connection: Connection, others: list[Connection], subject: Subject,
           core: int, scratch: Path) -> None:
    def check_parent() -> None:
        if connection.poll():
            raise EOFError

    for other in others:
        other.close()
    os.setpgid(0, 0)  # out of Ctrl-C's reach, as the parent ends it
    os.sched_setaffinity(0, [core])
    runner = Runner(subject, scratch, check_parent)
    with (contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt),
          contextlib.ExitStack() as afterwards):
        afterwards.callback(copies.remove, scratch)  # if the parent is killed
        afterwards.callback(runner.close)
        try:
            runner.boot()
            while True:
                connection.send(runner.run(connection.recv()))
        except (Error, OSError) as error:
            connection.send((getattr(error, "status", Error.status),
                             str(error)))
