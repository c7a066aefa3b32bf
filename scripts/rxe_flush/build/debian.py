# SPDX-License-Identifier: GPL-2.0-or-later
"""Debian's archive, reached without touching the host's apt settings."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from ..errors import Error
from ..step import Step

SUITE = "trixie"
BACKPORTS = f"{SUITE}-backports"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror() -> str:
    """Return the mirror that the user chose, or else the host's own."""
    if override := os.environ.get("RXE_FLUSH_MIRROR"):
        return override
    # The label is the surer sign, but is unknown until `apt-get update`.
    queries = [["Label: Debian"]]
    release = platform.freedesktop_os_release()
    if release["ID"] == "debian":  # another system's own mirror will not do
        queries.append(["--no-release-info",
                        f"Release: {release.get('VERSION_CODENAME')}"])
    for query in queries if shutil.which("apt-get") else []:
        found = subprocess.run(
            ["apt-get", "indextargets", "--format", "$(REPO_URI)", *query,
             "Component: main"], capture_output=True, text=True).stdout.split()
        if found:
            return found[0]
    raise Error("apt's sources name no Debian mirror; set RXE_FLUSH_MIRROR "
                "to the address of one")


def source_line(kind: str = "deb", suite: str = SUITE) -> str:
    return f"{kind} [signed-by={KEYRING}] {mirror()} {suite} main"


class Archive:
    """A private apt configuration, which downloads into `folder`.

    What `suite` lacks comes from the stable suite.
    """

    def __init__(self, step: Step, folder: Path, suite: str = SUITE) -> None:
        self._step = step
        self._folder = folder
        for name in ("lists/partial", "cache", "parts"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text("".join(
            f"{source_line(kind, name)}\n" for kind in ("deb", "deb-src")
            for name in {SUITE, suite}))
        (folder / "apt.conf").write_text(f"""
            Dir::Etc::SourceList "{folder}/sources.list";
            Dir::Etc::SourceParts "{folder}/parts";
            Dir::Etc::Preferences "{folder}/preferences";
            Dir::Etc::PreferencesParts "{folder}/parts";
            Dir::State::Lists "{folder}/lists";
            Dir::State::status "{folder}/status";
            Dir::Cache "{folder}/cache";
            Acquire::Languages "none";
            Acquire::Retries "3";
            APT::Default-Release "{suite}";
            #clear APT::Update::Post-Invoke;
            #clear APT::Update::Post-Invoke-Success;
        """)
        self.get("update", "--error-on=any")

    def get(self, *arguments: str) -> None:
        self._step.run("apt-get", "-c", self._folder / "apt.conf", *arguments,
                       cwd=self._folder)

    def names(self, prefix: str) -> list[str]:
        """List the binary packages whose names begin with this."""
        return subprocess.check_output(
            ["apt-cache", "-c", self._folder / "apt.conf", "pkgnames", prefix],
            text=True).split()

    def unpack(self, packages: list[str], destination: Path) -> None:
        self.get("download", *packages)
        for name in packages:
            deb, = self._folder.glob(f"{name}_*.deb")
            self._step.run("dpkg-deb", "--extract", deb, destination)

    def source_file(self, package: str, ending: str) -> Path:
        """Download a source package, and return one of its files."""
        self.get("source", "--download-only", "--only-source", package,
                 *(["--tar-only"] if "orig.tar" in ending else []))
        path, = self._folder.glob(f"{package}_*{ending}")
        return path
