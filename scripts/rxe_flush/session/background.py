# SPDX-License-Identifier: GPL-2.0-or-later
"""Keeping guests up after the command that started them has ended.

A guest cannot outlive the process that started it. So that is a child, which
uses the command's streams until it tells the command to exit.
"""

import contextlib
import os
import select
import signal
import threading
from typing import NoReturn

from ..progress import say
from .server import Server

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH)


class Background:
    def __init__(self) -> None:
        """Fork, before there are threads. Only the child returns."""
        reader, self._writer = os.pipe()
        if child := os.fork():
            os.close(self._writer)
            _stand_in(child, reader)
        os.close(reader)
        os.setsid()
        self._staying = False
        threading.Thread(target=self._follow_command, daemon=True).start()

    def _follow_command(self) -> None:
        """It can be killed, by a signal that it cannot pass on."""
        reader_gone = select.poll()
        reader_gone.register(self._writer, select.POLLERR)
        reader_gone.poll()
        if not self._staying:
            signal.pthread_kill(threading.main_thread().ident or 0,
                                signal.SIGTERM)

    def stay(self, server: Server, status: int) -> NoReturn:
        """Let the command exit, and serve until a signal comes."""
        say(f"the guests are {'still up' if status else 'up'}; "
            f"{server.how_to_join()}")
        self._staying = server.checks_kernels = True
        os.chdir("/")
        # Whoever gave us a pipe may be waiting for its end.
        null = os.open(os.devnull, os.O_RDWR)
        for fd in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):
                if os.get_inheritable(fd):
                    os.dup2(null, fd)
        os.write(self._writer, bytes([status]))
        try:
            while True:
                signal.pause()
        finally:
            # For guests that stay up, that signal is the proper end.
            if server.cluster.runs:
                server.cluster.runs.conclude()


def _stand_in(child: int, reader: int) -> NoReturn:
    for number in _FORWARDED:
        signal.signal(number, lambda number, _: os.kill(child, number))
    # With no tidying up, as what this process holds is the child's too.
    if told := os.read(reader, 1):
        os._exit(told[0])
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os._exit(status if status >= 0 else 128 - status)
