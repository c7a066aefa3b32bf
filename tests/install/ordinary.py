# SPDX-License-Identifier: GPL-2.0-or-later
"""An ordinary Debian guest, which has nothing of ours but two packages."""

import os
import re
import select
import shlex
import subprocess
import time
from pathlib import Path

from rxe_flush import cache, host, packages, process
from rxe_flush.build import debian, module, provider
from rxe_flush.errors import GuestError
from rxe_flush.paths import files_under
from rxe_flush.progress import indent, tail
from rxe_flush.step import Step

_HOOK = Path(__file__).with_name("make-guest.sh")
_PACKAGES = """
    grub-pc-bin initramfs-tools iproute2 linux-image-amd64 login passwd
    systemd-sysv udev
""".split()
_TIMEOUT = 900

# GRUB goes in the MiB before the partition.
_MAKE_DISK = """
mkdir root
tar -xf root.tar -C root --no-same-owner --exclude='./dev/*'
cp root/boot/grub/first-sectors guest.img
truncate --size=2049M guest.img
echo 'start=2048, bootable' | sfdisk --wipe=never guest.img
mke2fs -t ext4 -d root -E offset=1048576 guest.img 2G
rm -r root root.tar
"""


def disk(apt_command):
    """Return a disk on which this command has installed them."""
    def make(out):
        host.require([*host.GUEST_PACKAGES, "e2fsprogs", "fdisk"])
        debs = shlex.join(str(build(out)) for build
                          in (packages.driver, packages.guest_provider))
        with Step("building an ordinary guest", "ordinary-guest") as step:
            step.run(
                "mmdebstrap", "--verbose", "--variant=apt",
                f"--include={','.join(_PACKAGES)}",
                "--dpkgopt=force-unsafe-io",
                f"--customize-hook=copy-in {debs} /root",
                f"--customize-hook=upload {shlex.quote(str(_HOOK))} /hook",
                '--customize-hook=sh "$1/hook" "$1" '
                + shlex.quote(apt_command.strip()),
                debian.SUITE, out / "root.tar", debian.source_line(),
                env={"INITRD": "No"})
            as_root = ["unshare", "--map-root-user"] if os.geteuid() else []
            step.run(*as_root, "sh", "-ec", _MAKE_DISK, cwd=out)

    key = cache.digest(apt_command, _PACKAGES, _MAKE_DISK, module.sources(),
                       provider.sources(),
                       files=[_HOOK, *files_under(packages.TEMPLATES)])
    return cache.artifact("ordinary-guest", key, make, keep=1) / "guest.img"


class Terminal:
    """A shell command that starts a VM, and a person at its console."""

    def __init__(self, command, folder, env):
        self._unread = ""
        self._log = cache.new_run_folder() / "console"
        self._log.touch()
        self._qemu = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "sh", "-c",
             f"exec {command}"], cwd=folder, env=env, bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._qemu:
            process.stop(self._qemu)

    def expect(self, pattern):
        """Read up to a match, and return it."""
        deadline = time.monotonic() + _TIMEOUT
        while not (match := re.search(pattern, self._unread)):
            ready, _, _ = select.select([self._qemu.stdout], [], [],
                                        max(0, deadline - time.monotonic()))
            if not (data := ready and self._qemu.stdout.read(1 << 16)):
                raise GuestError(f"no {pattern!r} in {self._log}:\n"
                                 + indent(tail(self._log, 40)))
            with self._log.open("ab") as log:
                log.write(data)
            self._unread += data.decode(errors="replace").replace("\r", "")
        self._unread = self._unread[match.end():]
        return match

    def type(self, text):
        self._qemu.stdin.write(f"{text}\n".encode())

    def log_in(self):
        self.expect("guest login: ")
        self.type("root")
        self.expect("root@guest:~# ")
        # The prompt can come before udev has loaded the drivers.
        self.run("udevadm settle --timeout=600; "
                 "until test -c /dev/infiniband/rdma_cm; do sleep 0.2; done")

    def run(self, script):
        """Return what a script printed, and raise if it failed."""
        self.type(f"sh -ec {shlex.quote('echo @$$@; ' + script)}; echo @$?@")
        output, status = self.expect(r"(?s)@\d+@\n(.*?)@(\d+)@\n").groups()
        if status != "0":
            raise GuestError(f"exit status {status}:\n{output}")
        return output
