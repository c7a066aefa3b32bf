#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
#
# An mmdebstrap hook: make-layer.sh ROOT PACKAGE...
# Installs the packages, and packs the files that changed into ROOT/layer.tar.
set -eu

root=$1
shift
cd "$root"
touch layer.stamp

APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes \
    -o APT::Cmd::Pattern-Only=true -o DPkg::Chroot-Directory="$root" -- "$@"

find . -xdev \( -path ./dev -o -path ./proc -o -path ./sys -o -path ./tmp \
    -o -path ./var/cache/apt -o -path ./var/lib/apt -o -path './layer.*' \) \
    -prune -o \( -type d -o -cnewer layer.stamp \) -print0 |
    tar --create --file layer.tar --numeric-owner --null --no-recursion \
        --files-from -
