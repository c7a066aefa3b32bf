# SPDX-License-Identifier: GPL-2.0-or-later

system_ss.add(when: 'CONFIG_VIRTIO_SHARE', if_true: files(
  'attr.c',
  'dir.c',
  'file.c',
  'fuse.c',
  'lock.c',
  'node.c',
  'seeded.c',
  'state.c',
  'twin.c',
  'virtio-share.c',
  'xattr.c',
))
