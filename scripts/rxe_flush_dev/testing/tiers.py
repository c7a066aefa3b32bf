# SPDX-License-Identifier: GPL-2.0-or-later
"""The unit, qtest and guest tiers."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from rxe_flush import host
from rxe_flush.build import qemu
from rxe_flush.errors import Error
from rxe_flush.vm.config import RXE_FLUSH, Config

from ..build import engine, sanitized
from . import programs, pyunit, subject
from .report import Report

SANITIZERS = {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
              "G_SLICE": "always-malloc"}


def qemu_source() -> Path | None:
    return subject.current().variant.user_source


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
    env = SANITIZERS | test["env"]
    if test["protocol"] == "tap":
        programs.run_glib_tests(report, f"{name}:", test["cmd"], env)
    else:
        report.case(name, partial(programs.capture, test["cmd"], env))


def sanitized_emulator() -> Path:
    variant = subject.current().variant
    return (qemu.emulator_of(variant) if variant.sanitize
            else sanitized.emulator(variant))


def racing_emulator() -> Path:
    return sanitized.emulator(subject.current().variant, sanitized.THREADS)


def can_be_threaded(config: Config | None) -> bool:
    return bool(config and RXE_FLUSH in config.nics and not config.seeded)


def qtest(report: Report) -> None:
    env = SANITIZERS | {"QTEST_QEMU_BINARY": str(sanitized_emulator())}
    program = qemu.qtest(subject.current().variant)
    programs.run_glib_tests(report, "qtest", [str(program)], env)


def guest(report: Report, claims: pyunit.Claims) -> None:
    host.require(["tshark"])
    pyunit.run(report, "guest", "guest", claims,
               lambda test: not subject.current().threaded
               or can_be_threaded(getattr(test, "config", None)))
