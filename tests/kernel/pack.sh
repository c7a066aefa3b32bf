#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# pack.sh TAR, in a built Linux tree: packs what Debian's linux-image and
# linux-headers would install.
set -eu

root=$1.root
release=$(cat include/config/kernel.release)
build=$root/usr/lib/modules/$release/build

install -D arch/x86/boot/bzImage "$root/boot/vmlinuz-$release"
make modules_install INSTALL_MOD_PATH="$root/usr"
rm "$build"
make run-command \
    KBUILD_RUN_COMMAND="scripts/package/install-extmod-build '$build'"
tar --create --file "$1" --owner=0 --group=0 --mode=u=rwX,go=rX -C "$root" .
rm -r "$root"
