# SPDX-License-Identifier: GPL-2.0-or-later

subdir('roce')

if config_all_devices.has_key('CONFIG_RXE_FLUSH_PCI')
  system_ss.add(when: 'CONFIG_RXE_FLUSH_PCI', if_true: [
    files(
      'rxe-flush-dma.c',
      'rxe-flush-engine.c',
      'rxe-flush-migrate.c',
      'rxe-flush-mmio.c',
      'rxe-flush-monitor.c',
      'rxe-flush-net.c',
      'rxe-flush-pci.c',
      'rxe-flush-pmem.c',
      'rxe-flush-power.c',
    ),
    roce_sources,
    dependency('libisal', method: 'pkg-config'),
    dependency('libpmem2', method: 'pkg-config'),
  ])
endif
