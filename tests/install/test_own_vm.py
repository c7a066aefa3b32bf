# SPDX-License-Identifier: GPL-2.0-or-later
"""The plain QEMU command lines of docs/installing.md."""

from . import ordinary
from .support import InstallTest, documented

_FIRST, _SECOND = "server=on", "reconnect-ms"


class OwnVm(InstallTest):
    def setUp(self):
        super().setUp()
        self.use_package()
        (self.folder / "guest.img").symlink_to(
            ordinary.disk(documented("apt-get", "rxe-flush-dkms")))

    def start(self, text):
        return self.enterContext(ordinary.Terminal(
            documented("rxe-flush qemu", text), self.folder, self.env))

    def serve(self, guest, script):
        """A person starts the client once the server is waiting."""
        guest.run(f"""({script}) > /tmp/log 2>&1 &
            until rdma resource show cm_id | grep -q LISTEN
            do kill -0 $!; sleep 0.2; done""")

    def assertUntroubled(self, guest):
        self.assertNotRegex(guest.run("systemctl --failed --no-legend | cat"),
                            "rdma|udev|modules")
        # An out-of-tree, unsigned module is the only taint allowed.
        self.assertEqual(guest.run("cat /proc/sys/kernel/tainted").strip(),
                         str(1 << 12 | 1 << 13))

    def test_one_vm(self):
        guest = self.start("nvdimm")
        guest.log_in()
        self.assertIn("/updates/dkms/", guest.run("modinfo -n rxe_flush"))
        self.assertIn("PORT_ACTIVE", guest.run(documented("ibv_devinfo")))
        guest.run("test -c /dev/dax0.0")
        self.serve(guest, "rping -s -C 3")
        self.assertIn("rdma-ping-2",
                      guest.run("rping -c -C 3 -V -v -a 10.77.0.1"))
        self.assertUntroubled(guest)
        self.assertIn("hca_core_clock", guest.run("ibv_devinfo -v"))
        for stock in ("RXF_PROVIDER=stock",
                      "dpkg --purge rxe-flush-provider &&"):
            self.assertIn("core clock not supported",
                          guest.run(f"{stock} ibv_devinfo -v"))
        guest.run("dpkg --purge rxe-flush-dkms")
        self.assertEqual(guest.run(
            "find /usr/lib/modules /usr/src /var/lib/dkms -maxdepth 4 "
            "-name 'rxe?flush*'"), "")

    def check_pair(self, *order):
        guests = {}
        for which in order:
            guests[which] = self.start(which)
            guests[which].expect("SeaBIOS")  # QEMU has tried its socket
        for guest in guests.values():
            guest.log_in()
        self.serve(guests[_FIRST], documented("rping -s"))
        self.assertIn("rdma-ping-2",
                      guests[_SECOND].run(documented("rping -c")))
        for guest in guests.values():
            self.assertUntroubled(guest)

    def test_two_vms_with_the_listener_first(self):
        self.check_pair(_FIRST, _SECOND)

    def test_two_vms_with_the_listener_last(self):
        self.check_pair(_SECOND, _FIRST)
