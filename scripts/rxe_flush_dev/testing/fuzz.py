# SPDX-License-Identifier: GPL-2.0-or-later
"""Building and running the fuzzer, and the test tier that does so briefly."""

import contextlib
import os
import random
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rxe_flush import cache, host, process
from rxe_flush.errors import Error, UsageError
from rxe_flush.paths import ROOT

from ..build import engine
from .report import Report

# How many inputs the test tier tries on each target.
TARGETS = {"frames": 3000, "admin": 3000, "rings": 3000, "migration": 4000,
           "settings": 10000, "link": 2000}
SEED_VARIABLE = "RXE_FLUSH_FUZZ_SEED"

# llvm has the symbolizer, without which a stack trace is only addresses.
_PACKAGES = ["clang", "libclang-rt-dev", "llvm"]
_ENVIRONMENT = {"G_SLICE": "always-malloc",
                "ASAN_OPTIONS": "quarantine_size_mb=32",
                "UBSAN_OPTIONS": "print_stacktrace=1"}
_LIMITS = ["-max_len=8192", "-timeout=60", "-malloc_limit_mb=64"]
_MAX_SEED = (1 << 31) - 1
_REPORT_LINES = 80


@contextlib.contextmanager
def program() -> Iterator[Path]:
    """Lend a copy of the fuzzer, so that a long run holds up no build."""
    host.require([*host.BUILD_PACKAGES, *_PACKAGES])
    settings = str(ROOT / "tests/fuzz/clang.ini")
    with tempfile.TemporaryDirectory(dir=cache.area("fuzz")) as private:
        with engine.built("fuzzer", "--native-file", settings) as folder:
            copy = shutil.copy(folder / "tests/fuzz/fuzz", private)
        yield Path(copy)


def seed(default: int | None = None) -> int:
    text = os.environ.get(SEED_VARIABLE, "").strip()
    if not text:
        return default or random.randint(1, _MAX_SEED)
    if not re.fullmatch("[0-9]{1,10}", text) or not 0 < int(text) <= _MAX_SEED:
        raise UsageError(f"{SEED_VARIABLE} is {text!r}, and must be a number "
                         f"from 1 to {_MAX_SEED}")
    return int(text)


@dataclass
class Run:
    target: str
    child: process.Process
    log: Path

    def result(self) -> str:
        """Wait, and return the totals, or raise Error with the finding."""
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        output = self.log.read_text(errors="replace")
        done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", output, re.M)
        if self.child.returncode or not done:
            raise Error(self._finding(output))
        return (f"{done[1]} inputs in {usage.ru_utime + usage.ru_stime:.0f} s "
                f"of CPU time reached {done[2]} edges")

    def _finding(self, output: str) -> str:
        lines = [line for line in output.splitlines()
                 if not re.match(r"#\d|INFO: |Base64: |0x\w\w?,|\\", line)]
        lines = lines[:_REPORT_LINES]
        if saved := re.search("Test unit written to (.*)", output):
            lines.append("To see it again: ./rxe-flush fuzz --replay "
                         f"{shlex.quote(saved[1])} {self.target}")
        else:
            lines.append(f"the fuzzer ended with status "
                         f"{self.child.returncode}")
        return "\n".join(lines)


@contextlib.contextmanager
def started(fuzzer: Path, target: str, corpus: Path,
            options: Sequence[str]) -> Iterator[Run]:
    """Fuzz from fresh seeds and from `corpus`, which gains what is new."""
    seeds = fuzzer.parent / f"{target}-seeds"
    findings = cache.area("fuzz") / "findings"
    for folder in (seeds, corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    log = fuzzer.parent / f"{target}.log"
    with log.open("wb") as output:
        child = process.spawn(
            [fuzzer, f"--target={target}", f"--seeds={seeds}", *_LIMITS,
             f"-artifact_prefix={findings}/{target}-", *options, corpus,
             seeds], output, env=process.build_environment(**_ENVIRONMENT))
    try:
        yield Run(target, child, log)
    finally:
        process.stop(child)


def replay(fuzzer: Path, target: str, file: Path) -> bool:
    """Run one input on the terminal, and say whether it passes."""
    return not subprocess.run(
        [fuzzer, f"--target={target}", "--log", *_LIMITS, file],
        env=process.build_environment(**_ENVIRONMENT)).returncode


def _run_briefly(fuzzer: Path, target: str, number: int) -> None:
    with started(fuzzer, target, fuzzer.parent / target,
                 [f"-seed={number}", f"-runs={TARGETS[target]}",
                  "-reload=0"]) as run:
        run.result()


def tier(report: Report) -> None:
    targets = [name for name in TARGETS if report.wants(f"fuzz/{name}")]
    if not targets:
        return
    # Fixed, so that one commit always gets one verdict.
    number = seed(default=1)
    with program() as fuzzer:
        print(f"fuzzing with {SEED_VARIABLE}={number}", flush=True)
        for target in targets:
            report.case(f"fuzz/{target}",
                        partial(_run_briefly, fuzzer, target, number))
