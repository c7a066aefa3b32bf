# SPDX-License-Identifier: GPL-2.0-or-later
"""Results as JUnit XML."""

import argparse
import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from .. import arguments, disk
from ..errors import Error

FAILURE, ERROR = "failure", "error"

_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class Suite:
    def __init__(self, name: str) -> None:
        self._suite = ElementTree.Element("testsuite", name=name)
        self._started = self._last = time.monotonic()

    def add(self, name: str, kind: str | None = None, text: str = "") -> None:
        """Add a case that ends now, and has passed unless it has a `kind`."""
        since, self._last = self._last, time.monotonic()
        case = ElementTree.SubElement(
            self._suite, "testcase", classname=self._suite.attrib["name"],
            name=name, time=f"{self._last - since:.3f}")
        if kind:
            text = _NOT_XML.sub("\ufffd", text)
            ElementTree.SubElement(
                case, kind, message=text.partition("\n")[0]).text = text

    def as_xml(self) -> bytes:
        self._suite.attrib.update(
            tests=str(len(self._suite)),
            failures=str(len(self._suite.findall(f"*/{FAILURE}"))),
            errors=str(len(self._suite.findall(f"*/{ERROR}"))),
            time=f"{self._last - self._started:.3f}")
        root = ElementTree.Element("testsuites")
        root.append(self._suite)
        ElementTree.indent(root)
        xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
        return xml + b"\n"


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--junit", type=arguments.path, metavar="FILE",
                        help="write the results as JUnit XML")


@contextlib.contextmanager
def reported(suite: Suite, path: Path | None) -> Iterator[None]:
    results = path.open("wb") if path else None
    try:
        yield
    except (Error, OSError, KeyboardInterrupt) as error:
        stopped = isinstance(error, KeyboardInterrupt)
        suite.add("the test ran to its end", ERROR,
                  "interrupted" if stopped else str(error))
        raise
    finally:
        if path and results:
            with disk.writing(path), results:
                results.write(suite.as_xml())
