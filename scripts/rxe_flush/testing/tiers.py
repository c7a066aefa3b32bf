# SPDX-License-Identifier: GPL-2.0-or-later
"""The unit, qtest and guest tiers."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from .. import host
from ..build import engine, qemu
from ..errors import Error
from . import programs, pyunit
from .report import Report

QEMU_SOURCE_VARIABLE = "RXE_FLUSH_TEST_QEMU_SRC"

_SANITIZERS = {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
               "G_SLICE": "always-malloc"}


def qemu_source() -> Path | None:
    """Return the tree given to `test --qemu-src`."""
    source = os.environ.get(QEMU_SOURCE_VARIABLE)
    return Path(source) if source else None


def launcher(report: Report) -> None:
    pyunit.run(report, "unit", "launcher")


def unit(report: Report) -> None:
    with engine.built("sanitized", "-Db_sanitize=address,undefined") as folder:
        listing = folder / "meson-info" / "intro-tests.json"
        for test in json.loads(listing.read_text()):
            name = f"unit/{test['name']}"
            try:
                _run_meson_test(report, name, test)
            except Error as error:
                report.failed(name, str(error))


def _run_meson_test(report: Report, name: str, test: dict[str, Any]) -> None:
    env = _SANITIZERS | test["env"]
    if test["protocol"] == "tap":
        programs.run_glib_tests(report, f"{name}:", test["cmd"], env)
    else:
        report.case(name, partial(programs.capture, test["cmd"], env))


def qtest(report: Report) -> None:
    env = {"QTEST_QEMU_BINARY": str(qemu.emulator(qemu_source()))}
    programs.run_glib_tests(report, "qtest", [str(qemu.qtest(qemu_source()))],
                            env)


def guest(report: Report) -> None:
    host.require(["tshark"])
    pyunit.run(report, "guest", "guest")
