# SPDX-License-Identifier: GPL-2.0-or-later
"""The cache, and the build steps that fill it."""

import os
import subprocess
import time
from unittest import mock

from rxe_flush import cache
from rxe_flush.build import image, qemu
from rxe_flush.errors import Error
from rxe_flush.paths import ROOT, write_snapshot
from rxe_flush.step import Step

from .support import LauncherTest


def fill(folder):
    (folder / "result").write_text("made")


class Artifacts(LauncherTest):
    def stored(self):
        return sorted(path.name for path in cache.area("store").iterdir())

    def test_made_once(self):
        first = cache.artifact("a", "1", fill)
        cache.release(first)
        self.assertEqual(cache.artifact("a", "1", self.fail), first)
        self.assertEqual((first / "result").read_text(), "made")

    def test_interrupted_build_leaves_nothing(self):
        def interrupted(folder):
            fill(folder)
            raise KeyboardInterrupt

        with self.assertRaises(KeyboardInterrupt):
            cache.artifact("a", "1", interrupted)
        self.assertEqual(self.stored(), [])

    def test_killed_build_is_not_reused(self):
        (cache.area("store") / "a-unfinished" / "half").mkdir(parents=True)
        self.assertEqual(os.listdir(cache.artifact("a", "1", fill)),
                         ["result"])

    def test_old_ones_are_pruned_unless_in_use(self):
        for age, key in enumerate("01234"):
            folder = cache.artifact("a", key, fill, keep=2)
            os.utime(folder, (age, age))
            if key != "0":
                cache.release(folder)
        self.assertEqual(self.stored(), ["a-0", "a-3", "a-4"])

    def test_using_one_needs_no_build_lock(self):
        cache.release(cache.artifact("a", "1", fill))
        with cache.lock("a"):
            self.assertTrue(cache.artifact("a", "1", self.fail).exists())

    def test_clean_spares_what_is_in_use(self):
        cache.artifact("a", "used", fill)
        cache.release(cache.artifact("a", "idle", fill))
        subprocess.run([ROOT / "rxe-flush", "clean"], check=True,
                       capture_output=True)
        self.assertEqual(self.stored(), ["a-used"])

    def test_clean_spares_a_scratch_folder(self):
        with cache.scratch() as folder:
            self.assertFalse(cache.remove_if_unused(folder))
        self.assertFalse(folder.exists())

    def test_image_made_again_is_another(self):
        made, identities = image.Image(self.folder), set()
        for stamp in (b"1", b"2"):
            made.disk.write_bytes(b"hsqs...." + stamp)
            identities.add(made.identity)
        self.assertEqual(len(identities), 2)

    def test_clean_refuses_a_folder_that_is_no_cache(self):
        write_snapshot({"work/my-project/notes": b""}, self.folder / "cache")
        result = subprocess.run([ROOT / "rxe-flush", "clean"],
                                capture_output=True, text=True)
        self.assertIn("holds other files", result.stderr)
        self.assertTrue((self.folder / "cache/work/my-project/notes").exists())

    def test_key_follows_contents(self):
        path = self.folder / "input"
        keys = []
        for text in ("one", "two", "one"):
            path.write_text(text)
            keys.append(cache.digest(files=[path]))
        self.assertEqual([key == keys[0] for key in keys], [True, False, True])


class Steps(LauncherTest):
    def test_failure_gives_the_cause_and_the_log(self):
        with self.assertRaises(Error) as caught, Step("making", "x") as step:
            step.run("sh", "-c", "echo a.c:1: error: no; seq 99; exit 1")
        self.assertIn("a.c:1: error: no", str(caught.exception))
        self.assertIn(str(step.log), str(caught.exception))

    def test_denied_namespaces_are_named_if_the_command_needs_them(self):
        with (mock.patch("rxe_flush.host.no_namespaces", lambda: "AppArmor"),
              Step("making", "x") as step):
            for program, named in ("unshare", True), ("env", False):
                with self.assertRaises(Error) as caught:
                    step.run(program, "false")
                self.assertEqual("AppArmor" in str(caught.exception), named)


class Graft(LauncherTest):
    def setUp(self):
        super().setUp()
        self.pristine = self.folder / "pristine"
        write_snapshot({"kept.c": b"old\n", "patched.c": b"old\n"},
                       self.pristine)
        self.ours = {"hw/rdma/ours.c": b"old\n", "patches/1.patch":
                     b"--- a/patched.c\n+++ b/patched.c\n"
                     b"@@ -1 +1 @@\n-old\n+new\n"}
        self.tree = self.folder / "tree" / "src"
        self.graft()

    def graft(self):
        """Graft, and return the names of the files that it wrote."""
        long_ago = time.time() - 1000
        for path in self.tree.rglob("*.c"):
            os.utime(path, (long_ago, long_ago))
        with Step("grafting", "graft") as step:
            qemu.graft(qemu.Tree(step, self.tree.parent, self.ours, {}),
                       self.pristine)
        return [path.name for path in self.tree.rglob("*.c")
                if path.stat().st_mtime > long_ago + 1]

    def test_the_source_is_not_altered(self):
        self.assertEqual((self.tree / "patched.c").read_text(), "new\n")
        self.assertEqual(
            {p.name: p.read_text() for p in self.pristine.iterdir()},
            {"kept.c": "old\n", "patched.c": "old\n"})

    def test_only_changes_are_written(self):
        self.assertEqual(self.graft(), [])
        self.ours["hw/rdma/ours.c"] = b"own\n"
        self.assertEqual(self.graft(), ["ours.c"])

    def test_a_dropped_patch_is_undone(self):
        del self.ours["patches/1.patch"]
        self.assertEqual(self.graft(), ["patched.c"])
        self.assertEqual((self.tree / "patched.c").read_text(), "old\n")

    def test_a_removed_file_goes(self):
        self.ours["hw/rdma/moved.c"] = self.ours.pop("hw/rdma/ours.c")
        self.graft()
        self.assertEqual(os.listdir(self.tree / "hw/rdma"), ["moved.c"])

    def test_a_patch_that_does_not_fit_is_an_error(self):
        (self.pristine / "patched.c").write_text("other\n")
        self.assertRaisesRegex(Error, "FAILED", self.graft)
