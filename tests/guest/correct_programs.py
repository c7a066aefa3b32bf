# SPDX-License-Identifier: GPL-2.0-or-later
"""Other people's programs, in which `crash-test` must find nothing.

Each class is to be mixed into a SearchTest that sets `points`.
"""

import shutil
from pathlib import Path

from rxe_flush import cache
from rxe_flush.build import debian, image, sysroot
from rxe_flush.step import Step

from . import test_rpma

_PACKAGES = """
    libpmem-dev libpmem1 libpmemblk1 libpmemlog-dev libpmemlog1 libpmemobj-dev
    libpmemobj1 libpmempool1 pmdk-tools
""".split()
_BUILD = """
set -e
out=$PWD/out/usr lib=$PWD/usr/lib/x86_64-linux-gnu
cc="gcc -O1 -I$PWD/usr/include -L$lib -Wl,-rpath-link,$lib"
mkdir -p "$out/bin" "$out/lib"
cp "$lib"/*.so.? "$out/lib"
cp usr/bin/pmempool "$out/bin"
$cc -o "$out/bin/dax-cat" dax-cat.c
$cc -Wall -Wextra -Werror -Wno-deprecated-declarations \
    -o "$out/bin/pmemlog-entries" pmemlog-entries.c -lpmemlog
cd src/examples/libpmemobj
$cc -o "$out/bin/mapcli" -I. -I.. -Imap -Ihashmap -Itree_map -Ilist_map \
    map/map*.c hashmap/*.c tree_map/*.c list_map/*.c -lpmemobj -pthread
"""
# Code that is in memory at the snapshot is translated only once.
_INSTALL = "set -e; cp -r usr /; cp -r rpma /; "


def _build():
    base = image.base()
    files = {name: Path(__file__).with_name(name).read_bytes()
             for name in ("dax-cat.c", "pmemlog-entries.c")}

    def make(out):
        with (Step("building PMDK's examples", "pmdk") as step,
              sysroot.workspace(step, base, files) as space):
            archive = debian.Archive(step, space.folder / "apt")
            step.run("tar", "-xf", archive.source_file("pmdk", ".orig.tar.*z"),
                     "-C", space.folder, "--strip-components=1", "--wildcards",
                     "*/src/examples")
            archive.unpack(_PACKAGES, space.folder)
            space.run("sh", "-c", _BUILD)
            shutil.copytree(space.folder / "out", out, dirs_exist_ok=True)

    key = cache.digest(base.identity, _PACKAGES, _BUILD, files)
    return cache.artifact("pmdk", key, make, keep=1)


class _Correct:
    guests = ("--nodes", "1")

    @classmethod
    def install(cls, share):
        shutil.copytree(_build() / "usr", share / "usr")
        shutil.copytree(test_rpma.build_examples(), share / "rpma")

    def test_no_false_alarm(self):
        self.assertPasses(self.points, self.workload, "--check", self.check,
                          "--seeds", "500")

    def test_check_can_fail(self):
        """It gets the output of the first trial, which ran to its end."""
        self.assertEqual(self.search(
            self.workload, "--replay", self.early, "--check",
            "cp --update=none /trial/node?.out /share; "
            f"cp /share/node?.out /trial; {self.check}"), 1)


class Transactions(_Correct):
    """libpmemobj's B-tree: insert keys 1 to 40, and remove the first 20."""

    prepare = """
        mapcli btree /pool < /dev/null
        for key in $(seq 40); do echo "i $key"; echo "c $key"; done > /steps
        for key in $(seq 20); do echo "r $key"; echo "c $key"; done >> /steps
        grep -c . /steps"""
    setup = _INSTALL + """
        pmempool create --layout map obj /dev/dax0.0
        ln -s /dev/dax0.0 /pool""" + prepare
    workload = "mapcli btree /pool < /steps"
    check = """
        told=$(grep -c '[01]$' /trial/node0.out)
        keys=$(echo p | mapcli btree /pool) || exit
        for n in $told $((told + 1)); do
            [ "${keys% }" = "$(seq -s ' ' $((n > 40 ? n - 39 : 1)) \
                                          $((n > 40 ? 40 : n)))" ] && exit
        done
        echo "after $told steps the keys are $keys"; exit 1"""
    early = "fence=50"


class TransactionsInAFile(Transactions):
    guests = ("--nodes", "1", "--pmem-mode", "fsdax")
    setup = _INSTALL + """
        pmempool create --layout map --size 12M obj /pmem/pool
        ln -s /pmem/pool /pool""" + Transactions.prepare


class Log(_Correct):
    setup = _INSTALL + "pmempool create log /dev/dax0.0; pmemlog-entries 0"
    workload = "pmemlog-entries 250"
    check = "pmemlog-entries < /trial/node0.out"
    early = "fence=50"


class Ext4(_Correct):
    """With no checksums: pmem can tear a superblock, as no disk does."""

    setup = _INSTALL + """
        ndctl create-namespace --force --reconfig namespace0.0 --mode fsdax
        mke2fs -q -t ext4 -b 4096 -O ^metadata_csum -E lazy_itable_init=0 \
            /dev/pmem0
        seq 1500 > /text
        mount -o dax /dev/pmem0 /mnt; grep 'pmem0.*dax=always' /proc/mounts
        cp /text /mnt/a; mv /mnt/a /mnt/b; sync /mnt/b; cmp /text /mnt/b
        rm /mnt/b; umount /mnt"""
    workload = """
        set -e; mount -o dax /dev/pmem0 /mnt; mkdir /mnt/d
        for n in 1 2 3 4; do
            cp /text /mnt/new; mv /mnt/new /mnt/d/$n; sync /mnt/d/$n /mnt/d
            echo $n
        done"""
    # The first run only replays the journal. The second may find nothing.
    check = """
        e2fsck -p -E journal_only /dev/pmem0 && e2fsck -fn /dev/pmem0 &&
        mount -o dax /dev/pmem0 /mnt &&
        while read n; do cmp /text /mnt/d/$n || exit; done < /trial/node0.out
        """
    early = "fence=1"


def _rpma(example, words="", path="/dev/dax0.0"):
    """Its clients wait 5 s before they try again, so this one waits first."""
    return f"""
        if [ $RXF_NODE = 0 ]; then
            /rpma/{example}-server node0 7204 {path} &
            until read -r at < /proc/$!/wchan; [ "$at" = ucma_get_event ]
            do sleep 0.01; done
            : > /trial/up
        else
            until [ -e /trial/up ]; do sleep 0.02; done
            /rpma/{example}-client node0 7204 {words} && echo finished
        fi"""


class Appliance(_Correct):
    """librpma's example 07, whose log is persisted by FLUSH."""

    guests = ()
    setup = _INSTALL + "seq 100 224 | tr '\\n' '\\0' > /words"
    workload = _rpma("07", " ".join(map(str, range(100, 225))))
    check = """
        used=$(dax-cat 8 8 | od -An -td8)
        size=$((used ? used - 16 : 0))
        [ $((size % 4)) = 0 ] && dax-cat 16 $size | cmp -n $size - /words &&
            { [ $size = 500 ] || ! grep finished /trial/node1.out; }"""
    early = "write=1"


class ApplianceInAFile(Appliance):
    """librpma falls back to on-demand paging by itself."""

    guests = ("--pmem-mode", "fsdax")
    setup = Appliance.setup + "; fallocate --length 2M /pmem/log"
    workload = _rpma("07", " ".join(map(str, range(100, 225))), "/pmem/log")
    check = """
        dax_cat() { tail -c +$(($1 + 1)) /pmem/log | head -c $2; }
        """ + Appliance.check.replace("dax-cat", "dax_cat")


class GeneralPurpose(_Correct):
    """librpma's example 09, whose server persists with its CPU."""

    guests = ()
    setup = _INSTALL
    workload = _rpma("09")
    check = f"""
        ! grep -e Translation -e finished /trial/node1.out ||
            [ "$(dax-cat {test_rpma.HELLO_OFFSET} 12)" = 'Hello world!' ]"""
    early = "write=1"
