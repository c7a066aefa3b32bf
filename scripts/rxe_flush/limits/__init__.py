# SPDX-License-Identifier: GPL-2.0-or-later
"""The limits of real NICs, which are the files beside this, or a user's."""

import difflib
import os
import re
from pathlib import Path

from .. import lines
from ..errors import UsageError

PORTABLE = "portable"
NUMBERS = """
    max_qp max_cq max_srq max_mr max_mw max_ah max_qp_wr max_srq_wr max_cqe
    max_sge max_recv_sge max_sge_rd max_srq_sge max_inline_data max_qp_rd_atom
    max_qp_init_rd_atom max_msg_sz max_mr_size max_dm_size max_sq_size
""".split()
FEATURES = """
    atomic_cap flush atomic_write uc ud odp odp_uc odp_ud_recv timestamps
    ignore_overrun cq_moderation rereg_mr xrc dmabuf wc_lids
""".split()

Limits = dict[str, int]

_NAMES = NUMBERS + FEATURES
_OPTION = "--limits"
_FILES = {path.stem: path
          for path in sorted(Path(__file__).parent.glob("*.conf"))}
NICS = (*_FILES, PORTABLE)
_SWITCHES = {"no": 0, "off": 0, "false": 0, "0": 0, "atomic_none": 0,
             "yes": 1, "on": 1, "true": 1, "1": 1, "atomic_hca": 1,
             "atomic_glob": 1}
_UNITS = {"": 0, "k": 10, "m": 20, "g": 30, "t": 40}
# ibv_devinfo does not show these, and no NIC's provider has them.
_NOT_IN_HARDWARE = {"flush": 0, "atomic_write": 0}
# Lines of ibv_devinfo's that are no limit here, and are spelt much like one.
_LOOKALIKES = """
    max_pd max_ee max_rdd max_fmr max_mtu max_ops max_tso max_pkeys
    max_ee_rd_atom max_res_rd_atom max_ee_init_rd_atom max_cq_count
    max_cq_period max_rndv_hdr_size max_wq_type_rq
""".split()


def named(text: str) -> Limits:
    """Read a NIC's name, however it is spelt, or else a file."""
    name = {_bare(nic): nic for nic in NICS}.get(_bare(text))
    if name == PORTABLE:
        every = [read(path) for path in _FILES.values()]
        return {key: min(limits[key] for limits in every if key in limits)
                for key in _NAMES
                if any(key in limits for limits in every)}
    if name:
        return read(_FILES[name])
    if not os.path.exists(path := os.path.expanduser(text)):
        raise UsageError(f"{_OPTION}: {text!r} is neither a file nor one of "
                         f"{', '.join(NICS)}")
    return read(Path(path))


def read(path: Path) -> Limits:
    """Read lines of NAME = VALUE, or what `ibv_devinfo -v` printed."""
    settings = lines.read(_OPTION, path)
    devices = sum(_split(line)[0] == "hca_id" for _, line in settings)
    if devices > 1:
        raise UsageError(f"{_OPTION}: {path} describes {devices} devices; "
                         "choose one with ibv_devinfo -v -d DEVICE")
    limits: Limits = {}
    previous = ""
    for place, line in settings:
        name, text = _split(line)
        of_tag_matching = (previous, name) == ("max_ops", "max_sge")
        previous = name
        if devices and (of_tag_matching or _is_devinfos_own(line)):
            continue
        if name in _NAMES:
            value = (_number if name in NUMBERS else _switch)(place, text)
            if limits.setdefault(name, value) != value:
                raise UsageError(f"{place}: {name} is given twice, as "
                                 f"{limits[name]} and as {value}")
        else:
            raise UsageError(f"{place}: {name!r} is not a limit; choose from "
                             f"{', '.join(_NAMES)}")
    if not limits:
        raise UsageError(f"{_OPTION}: {path} has no limits" + (
            "; ibv_devinfo needs -v to show them" if devices else ""))
    if "max_sge" in limits:
        limits.setdefault("max_recv_sge", limits["max_sge"])
    return (_NOT_IN_HARDWARE if devices else {}) | limits


def as_property(limits: Limits) -> str:
    return " ".join(f"{name}={value}" for name, value in limits.items())


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _split(line: str) -> tuple[str, str]:
    name, *rest = re.split(r"\s*[=:]\s*|\s+", line.lower(), maxsplit=1)
    return name.replace("-", "_"), "".join(rest).strip("\"'")


def _is_devinfos_own(line: str) -> bool:
    """Whether it sets no limit, and was not added in the hope that it would.

    Each release and vendor prints other fields, so they cannot be listed.
    """
    name, text = _split(line)
    if line.endswith(":"):
        return name not in _NAMES
    if not text:
        return line.isupper()
    if name in _NAMES or "=" in line or text in _SWITCHES and text.isalpha():
        return False
    if ":" not in line:
        return not text[0].isdigit()
    return name in _LOOKALIKES or not (
        any(name in known for known in _NAMES)
        or difflib.get_close_matches(name, _NAMES, cutoff=0.7))


def _number(place: str, text: str) -> int:
    if re.fullmatch(r"0x[0-9a-f]{1,16}", text):
        return int(text, 16)
    if match := re.fullmatch(r"([0-9]{1,20}|[0-9]{1,3}(?:[,_][0-9]{3}){1,6})"
                             r"\s*(?:([kmgt])(?:i?b|i)?|b|bytes)?", text):
        return min(int(re.sub("[,_]", "", match[1])) << _UNITS[match[2] or ""],
                   (1 << 64) - 1)
    raise UsageError(f"{place}: {text!r} is not a whole number, such as 8127, "
                     "0x1fbf or 1GiB")


def _switch(place: str, text: str) -> int:
    """ibv_devinfo writes `ATOMIC_HCA (1)`."""
    if (word := re.sub(r"\s*\(\d\)$", "", text)) not in _SWITCHES:
        raise UsageError(f"{place}: {text!r} is neither yes nor no")
    return _SWITCHES[word]
