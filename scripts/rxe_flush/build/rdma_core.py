# SPDX-License-Identifier: GPL-2.0-or-later
"""rdma-core's private headers, as each of its releases lays them out.

Only its source has them, and Debian keeps the source of few releases. So the
headers of Debian's stable release are changed by what each other one changed.
"""

import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..errors import Error
from ..step import Step
from . import debian, upstream

DEBIAN_RELEASE = 56
NEWEST = 65


@dataclass(frozen=True)
class Layout:
    """The releases from `first` up to the next layout's."""

    first: int
    abi: int  # the N of rdmavN
    minor: int  # as in libibverbs.so.1.14
    # What is new since the layout before, and where.
    send_ops: str = ""  # at the end of ibv_qp_ex
    ops: str = ""  # in verbs_context_ops, which is sorted
    public_ops: int = 0  # pointers at the start of verbs_context
    argument: tuple[str, int] | None = None  # a command's, and its position


LAYOUTS = [
    Layout(36, 34, 14),
    Layout(44, 34, 14, send_ops="wr_atomic_write"),
    Layout(45, 34, 14, send_ops="wr_flush"),
    Layout(54, 34, 14, argument=("ibv_cmd_reg_dmabuf_mr", 7)),
    Layout(57, 57, 14, argument=("ibv_cmd_get_context", 3)),
    Layout(59, 59, 15, ops="alloc_dmah dealloc_dmah reg_mr_ex", public_ops=3,
           argument=("ibv_cmd_create_cq_ex", 2)),
    Layout(62, 59, 16, ops="dm_export_dmabuf_fd query_port_speed",
           public_ops=1),
    Layout(64, 64, 17, ops="alloc_buf free_buf", public_ops=2),
    Layout(65, 65, 18, ops="""
        create_comp_cntr destroy_comp_cntr inc_comp_cntr inc_err_comp_cntr
        qp_attach_comp_cntr query_comp_cntr_caps read_comp_cntr
        read_err_comp_cntr set_comp_cntr set_err_comp_cntr"""),
]

# What rdma-core's own configuration finds of gcc.
_CONFIG = """
#define HAVE_BUILTIN_TYPES_COMPATIBLE_P 1
#define HAVE_FUNC_ATTRIBUTE_ALWAYS_INLINE 1
#define HAVE_ISBLANK 1
#define HAVE_STATEMENT_EXPR 1
#define HAVE_TYPEOF 1
#define SIZEOF_LONG __SIZEOF_LONG__
"""
_FOLDERS = {"ccan": "ccan", "util": "util", "libibverbs": "infiniband",
            "kernel-headers/rdma": "rdma", "buildlib/sparse-include": "sparse"}


def layout_of(release: int) -> Layout:
    return [it for it in LAYOUTS if it.first <= release][-1]


def libraries() -> dict[str, Layout]:
    """Map the name of each known libibverbs, less its last number."""
    return {f"libibverbs.so.1.{layout_of(release).minor}.{release}":
            layout_of(release)
            for release in range(LAYOUTS[0].first, NEWEST + 1)}


def fetch(suite: str = debian.SUITE) -> Path:
    """Return a folder with the headers of a suite's rdma-core, as they are."""
    def take(step: Step, archive: debian.Archive, out: Path) -> None:
        tar = archive.source_file("rdma-core", ".orig.tar.*z")
        step.run("tar", "-xf", tar, "--strip-components=1",
                 "--one-top-level=source", cwd=out)
        publish(step, out / "source", out / "include")
        shutil.rmtree(out / "source")

    return upstream.fetched(f"rdma-core.{suite}", "rdma-core's headers", suite,
                            take, _CONFIG, _FOLDERS) / "include"


def publish(step: Step, source: Path, include: Path) -> None:
    """Arrange a source tree's headers as its own build does."""
    for folder, name in _FOLDERS.items():
        (include / name).mkdir(parents=True)
        for header in (source / folder).glob("*.h"):
            shutil.copy(header, include / name)
    shutil.copy(include / "rdma/ib_user_ioctl_verbs.h", include / "infiniband")
    (include / "kernel-abi").mkdir()
    step.run(sys.executable, source / "buildlib/make_abi_structs.py",
             include / "rdma/ib_user_verbs.h",
             include / "kernel-abi/ib_user_verbs.h")
    (include / "config.h").write_text(_CONFIG)
    version, = re.findall(r'set\(PACKAGE_VERSION "(\d+)',
                          (source / "CMakeLists.txt").read_text())
    (include / "RELEASE").write_text(version)


def release_in(include: Path) -> int:
    return int((include / "RELEASE").read_text())


def derive(include: Path, layout: Layout, out: Path) -> None:
    """Write the headers that differ in this layout, to be searched first."""
    if (release := release_in(include)) != DEBIAN_RELEASE:
        raise Error(f"the mirror's Debian {debian.SUITE} has rdma-core "
                    f"{release}, not {DEBIAN_RELEASE}")
    verbs, driver = ((include / "infiniband" / name).read_text()
                     for name in ("verbs.h", "driver.h"))
    for change in LAYOUTS:
        if layout.first < change.first <= DEBIAN_RELEASE:
            for name in change.send_ops.split():
                verbs = re.sub(rf"void \(\*{name}\)[^;]*;", "", verbs)
                verbs = re.sub(rf"qp->{name}\([^;]*;", "", verbs)
            if change.argument:
                driver = _change_argument(driver, *change.argument, None)
        elif DEBIAN_RELEASE < change.first <= layout.first:
            verbs = verbs.replace("struct verbs_context {", (
                "struct verbs_context {"
                f" void *new_in_{change.first}[{change.public_ops}];"))
            driver = _add_ops(driver, change.ops.split())
            if change.argument:
                driver = _change_argument(driver, *change.argument, "void *")
    (out / "infiniband").mkdir(parents=True)
    (out / "infiniband/verbs.h").write_text(verbs)
    (out / "infiniband/driver.h").write_text(driver)


def _add_ops(header: str, names: Iterable[str]) -> str:
    body: str
    body, = re.findall(r"(?s)struct verbs_context_ops \{(.*?)\};", header)
    members = [*body.split(";")[:-1], *(f"void (*{it})(void)" for it in names)]
    members.sort(key=lambda member: re.findall(r"\(\*(\w+)\)", member))
    return header.replace(body, ";".join([*members, ""]))


def _change_argument(header: str, function: str, position: int,
                     new: str | None) -> str:
    """Insert an argument of this type, or else remove one."""
    old: str
    old, = re.findall(rf"int {function}\(([^)]*)\)", header)
    arguments = old.split(",")
    arguments[position:position + (not new)] = [new] if new else []
    return header.replace(f"{function}({old})",
                          f"{function}({','.join(arguments)})")
