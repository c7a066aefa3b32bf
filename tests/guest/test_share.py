# SPDX-License-Identifier: GPL-2.0-or-later
"""Shares, as file systems that several nodes and the host use at once."""

import contextlib
import fcntl
import os
import signal
import sqlite3
import stat
import subprocess
from pathlib import Path

from rxe_flush import host

from .harness import GuestTest, launcher_argv
from .test_launcher import LauncherTest
from .trouble import until

_INTERPRETER = """
import fcntl, mmap, os, struct, sys
for line in sys.stdin:
    exec(line)
    print("done:", line, end="", flush=True)
"""

_COUNT = """
import fcntl, os, sys
for _ in range(100):
    with open("count", "r+") as file:
        getattr(fcntl, sys.argv[1])(file, fcntl.LOCK_EX)
        count = int(file.read())
        os.sched_yield()
        file.seek(0)
        file.write(str(count + 1))
"""


class ShareTest(GuestTest):
    def setUp(self):
        super().setUp()
        self.share = self.cluster.config.share

    def python(self, node):
        """Return a function that runs a line in one process on the node."""
        job = node.start(["python3", "-c", _INTERPRETER], keep_input_open=True)

        def run(line):
            before = job.output.count("done:")
            job.write(f"{line}\n".encode())
            job.wait_for_output(f"(?s)(done:.*){{{before + 1}}}")

        run.job = job
        return run

    def compile(self, path, text):
        subprocess.run(
            ["gcc", "-xc", "-", "-o", path], text=True, check=True,
            input="#include <stdio.h>\nint main(void) { do { "
            f'puts("{text}"); fflush(stdout); }} while (getchar() > 0); }}')


class Contents(ShareTest):
    def test_mappings_sqlite_and_unlinked_files(self):
        folder = self.share / "disk"
        folder.mkdir()
        steps = Path(__file__).with_name("share-steps.py").read_bytes()
        self.nodes[0].run("cd disk && python3 -", input=steps)
        self.assertEqual((folder / "mapped").read_bytes()[:15],
                         b"stored written!")
        self.assertEqual(self.nodes[1].run("head -c15 disk/mapped").stdout,
                         "stored written!")
        with contextlib.closing(sqlite3.connect(folder / "db")) as database:
            self.assertEqual(database.execute("select n from t").fetchall(),
                             [(7,)])

    def test_appends_from_two_nodes(self):
        self.nodes[0].start("exec >> log; echo open >&2; echo first; read _; "
                            "echo last", keep_input_open=True
                            ).wait_for_output("open")
        for job in [node.start("for n in $(seq 100); do echo $RXF_NODE-$n "
                               ">> log; done") for node in self.nodes]:
            job.wait()
        creator, = self.nodes[0].agent.jobs
        creator.close_input()
        creator.wait()
        self.assertCountEqual(
            (self.share / "log").read_text().split(),
            ["first", "last",
             *(f"{k}-{n + 1}" for k in (0, 1) for n in range(100))])

    def test_closed_files_are_seen_at_once(self):
        first, second = self.nodes
        second.run("! cat note")
        first.run("echo one > note")
        second.start("exec 3< note; cat; echo held; sleep 600 <&3"
                     ).wait_for_output("held")
        for writer, text in ((first, "two"), (second, "three"), (first, "4")):
            writer.run(f"echo {text} >> note")
        self.assertEqual(second.run("cat note").stdout.split(),
                         ["one", "two", "three", "4"])
        for text in ("a longer text than before", "short", "equal"):
            (self.share / "note").write_text(text)
            for node in self.nodes:
                self.assertEqual(node.run("cat note").stdout, text)

    def test_append_to_a_file_whose_mapping_is_dirty(self):
        for size in 4096, 100:
            (self.share / "log").write_bytes(b"h" * size)
            first = self.python(self.nodes[0])
            first("f = open('log', 'r+b'); m = mmap.mmap(f.fileno(), 0)")
            first("m[:6] = b'HEADER'")
            first("with open('log', 'ab') as tail: tail.write(b'own')")
            first("m[6:7] = b'!'")
            self.nodes[1].run("printf peer >> log")
            first("os.stat('log'); m.close(); f.close()")
            self.assertEqual((self.share / "log").read_bytes(),
                             b"HEADER!".ljust(size, b"h") + b"ownpeer")
        (self.share / "log").unlink()

    def test_stores_to_one_page_do_not_undo_each_other(self):
        path = self.share / "page"
        path.write_bytes(bytes(6000))
        nodes = [self.python(node) for node in self.nodes]
        for k, run in enumerate(nodes):
            run("f = open('page', 'r+b'); m = mmap.mmap(f.fileno(), 0)")
            run(f"m[{k}::3] = b'{k}' * 2000")
        with path.open("r+b", buffering=0) as file:
            for offset in range(2, 6000, 3):
                os.pwrite(file.fileno(), b"h", offset)
        for run in nodes:
            run("m.flush()")
        self.assertEqual(path.read_bytes(), b"01h" * 2000)

    def test_resizing_undoes_nothing_that_others_wrote(self):
        (self.share / "resized").write_bytes(b"abcd")
        run = self.python(self.nodes[0])
        run("f = open('resized', 'r+b'); m = mmap.mmap(f.fileno(), 0); "
            "m[:1] = b'A'")
        with (self.share / "resized").open("r+b") as file:
            os.pwrite(file.fileno(), b"C", 2)
        run("os.ftruncate(f.fileno(), 5); m.flush()")
        self.assertEqual((self.share / "resized").read_bytes(), b"AbCd\0")

    def test_store_of_what_a_hole_has_replaced(self):
        (self.share / "holed").write_bytes(b"x" * 4096)
        run = self.python(self.nodes[0])
        run("f = open('holed', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]")
        run("import ctypes; assert not ctypes.CDLL(None).fallocate("
            "f.fileno(), 3, ctypes.c_long(1), ctypes.c_long(2))")
        run("m[1:2] = b'x'; m.flush()")
        self.assertEqual((self.share / "holed").read_bytes()[:4], b"xx\0x")

    def test_program_that_is_rebuilt_while_it_runs(self):
        self.compile(self.share / "program", "old")
        old = self.nodes[0].start(["./program"], keep_input_open=True)
        old.wait_for_output("old")
        self.compile(self.share / "program", "new")
        self.assertEqual(self.nodes[0].run(["./program"]).stdout, "new\n")
        old.write(b"x")
        old.close_input()
        self.assertEqual(old.wait().stdout, "old\nold\n")

    def test_more_files_than_descriptors_are_kept_for(self):
        many = self.share / "many"
        many.mkdir()
        for number in range(4500):
            (many / str(number)).touch()
        run = self.python(self.nodes[0])
        run("os.makedirs('a/b'); os.chdir('a/b')")
        run("os.rename('/share/a', '/share/moved')")
        run("for it in os.scandir('/share/many'): it.stat()")
        self.assertLess(len(os.listdir(f"/proc/{self.nodes[0].qemu.pid}/fd")),
                        4300)
        run("open('here', 'w').close()")
        self.assertTrue((self.share / "moved/b/here").exists())

    def test_guest_puts_no_privilege_on_the_host(self):
        self.nodes[0].run("mknod sda1 b 8 1; cp /bin/true suid; "
                          "chmod 6755 suid")
        self.assertEqual(
            self.nodes[1].run("stat -c '%A %t:%T' sda1 suid").stdout,
            "brw-r--r-- 8:1\n-rwsr-sr-x 0:0\n")
        self.assertEqual([stat.filemode((self.share / name).stat().st_mode)
                          for name in ("sda1", "suid")],
                         ["-rw-r--r--", "-rwxr-xr-x"])


class Locks(ShareTest):
    def wait_until_blocked(self, node, count=1):
        until(lambda: node.run(
            "cat /proc/[0-9]*/syscall 2> /dev/null | grep -c '^73 '",
            check=False).stdout == f"{count}\n")

    def test_counting_from_two_nodes_and_the_host(self):
        for kind in "flock", "lockf":
            (self.share / "count").write_text("0")
            jobs = [node.start(["python3", "-c", _COUNT, kind])
                    for node in self.nodes]
            until(lambda: (self.share / "count").read_text() != "0")
            subprocess.run(["python3", "-c", _COUNT, kind], cwd=self.share,
                           check=True)
            for job in jobs:
                job.wait()
            self.assertEqual((self.share / "count").read_text(), "300")

    def test_waiter_goes_on_when_the_holder_dies(self):
        first, second = self.nodes
        holder = first.start("flock held sh -c 'echo mine; sleep 600'")
        holder.wait_for_output("mine")
        second.run("! flock --nonblock held true")
        with (open(self.share / "held") as file,
              self.assertRaises(BlockingIOError)):
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        waiter = second.start(["flock", "held", "true"])
        self.wait_until_blocked(second)
        holder.signal(signal.SIGKILL)
        waiter.wait()

    def test_signal_ends_a_wait_and_stopping_does_not(self):
        node = self.nodes[0]
        with open(self.share / "busy", "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            node.run("flock --timeout 0.1 -E 9 busy true; test $? = 9")
            killed, stopped = (node.start(["flock", "busy", "true"])
                               for _ in range(2))
            self.wait_until_blocked(node, 2)
            killed.signal()
            self.assertEqual(killed.wait(check=False).status, 143)
            stopped.signal(signal.SIGSTOP)
            until(lambda: "T" in node.run("ps -C flock -o stat=").stdout)
            stopped.signal(signal.SIGCONT)
        stopped.wait()

    def test_record_locks(self):
        (self.share / "records").touch()
        holder, local, remote = (self.python(self.nodes[k]) for k in (0, 0, 1))
        for run in holder, local, remote:
            run("f = open('records', 'r+'); who = lambda: struct.unpack("
                "'hhqqi', fcntl.fcntl(f, fcntl.F_GETLK, struct.pack('hhqqi', "
                "fcntl.F_WRLCK, 0, 0, 15, 0)))")
        holder("fcntl.lockf(f, fcntl.LOCK_EX, 10, 10); print(os.getpid())")
        pid = holder.job.wait_for_output(r"(?m)^\d+$")[0]
        holder("assert who()[0] == fcntl.F_UNLCK")
        local(f"assert who() == (fcntl.F_WRLCK, 0, 10, 10, {pid})")
        remote("assert who() == (fcntl.F_WRLCK, 0, 10, 10, 0)")
        remote("fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, 20)")
        holder("open('records').close()")
        remote("assert who()[0] == fcntl.F_UNLCK")


_AS_ORDINARY_USER = """
git init -q repo; git -C repo status > /dev/null
mkdir tree; echo x > tree/file; ln -s file tree/link; mkfifo tree/fifo
chmod 444 tree/file; chmod 555 tree
tar -cf tree.tar --owner=1234 --group=99 tree; rm -r tree; tar -xf tree.tar
cp -a tree copy
echo y >> copy/file; touch copy/new; chmod 0 copy/new
chown 7:8 copy/new; cat copy/new
stat -c '%n %a %u:%g' . copy copy/*
"""


class OrdinaryUser(LauncherTest):
    def test_git_tar_and_cp(self):
        host.require(["git"])
        ordinary = ["unshare", "--map-user=1000", "--map-group=1000"]
        self.assertEnded(subprocess.run(launcher_argv("build"),
                                        capture_output=True), 0)
        result = subprocess.run(
            [*ordinary * (os.geteuid() == 0),
             *launcher_argv("run", "--root", "/", "--", "sh", "-ec",
                            _AS_ORDINARY_USER)],
            cwd=self.folder, capture_output=True, timeout=600)
        self.assertEnded(result, 0)
        self.assertEqual(result.stdout.decode().splitlines(), [
            ". 700 0:0", "copy 555 1234:99", "copy/fifo 644 1234:99",
            "copy/file 444 1234:99", "copy/link 777 1234:99",
            "copy/new 0 7:8"])
        self.assertEqual((self.folder / "copy/file").read_text(), "x\ny\n")
        self.assertEqual((self.folder / "copy/file").stat()[:5:4],
                         (stat.S_IFREG | 0o444, os.geteuid()))
        for name in "tree", "copy":
            (self.folder / name).chmod(0o755)
