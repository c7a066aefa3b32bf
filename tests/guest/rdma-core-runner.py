# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs rdma-core's vendor-neutral tests in a guest. It takes their options.

It prints JSON that gives each test's problems, reasons to skip and time.
Loading the suite takes seconds, so that is done once, and each test runs in a
fork.
"""

import gc
import gzip
import importlib
import json
import os
import signal
import sys
import tempfile
import time
import unittest
from pathlib import Path

SUITE = Path("/usr/share/doc/rdma-core/tests")
VENDORS = ("test_cuda", "test_efa", "test_mlx5")
SECONDS_PER_TEST = 120


def unpack(package):
    """Debian compresses the larger files."""
    package.mkdir()
    for path in SUITE.glob("*.py*"):
        if not path.name.startswith(VENDORS):
            data = path.read_bytes()
            (package / path.name.removesuffix(".gz")).write_bytes(
                gzip.decompress(data) if path.suffix == ".gz" else data)


def load(package):
    unpack(package)
    sys.path[:0] = [str(package.parent), str(package)]
    suite = importlib.import_module("tests")
    suite.parser.parse_args()
    return {test.id().removeprefix("tests.test_"): test
            for module in suite.__test_modules__
            for case in unittest.defaultTestLoader.loadTestsFromModule(module)
            for test in case}


def run(test):
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    return {"problems": [text for _, text in result.errors + result.failures],
            "skips": [reason for _, reason in result.skipped]}


def run_in_fork(test):
    with tempfile.TemporaryFile("w+") as report:
        if not (child := os.fork()):
            try:
                os.dup2(2, 1)
                signal.alarm(SECONDS_PER_TEST)
                print(json.dumps(run(test)), file=report, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            return {"problems": [f"ended with status {status}"], "skips": []}
        report.seek(0)
        return json.load(report)


def timed(test):
    start = time.monotonic()
    return run_in_fork(test) | {"seconds": time.monotonic() - start}


def main():
    # pyverbs 56 crashes in the collector, on any device.
    gc.disable()
    with tempfile.TemporaryDirectory() as folder:
        tests = load(Path(folder) / "tests")
        print(json.dumps({name: timed(test) for name, test in tests.items()}),
              flush=True)


if __name__ == "__main__":
    main()
