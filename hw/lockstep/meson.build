# SPDX-License-Identifier: GPL-2.0-or-later

# These have no QEMU in them. The stand-alone build for tests reads this too.
lockstep_core_sources = files('disturbance.c', 'window.c')

if (meson.project_name() == 'qemu' and
    config_all_devices.has_key('CONFIG_LOCKSTEP'))
  system_ss.add(when: 'CONFIG_LOCKSTEP', if_true: [
    files('barrier.c', 'control.c', 'cpus.c', 'lockstep.c'),
    lockstep_core_sources,
    dependency('libisal', method: 'pkg-config'),
  ])
endif
