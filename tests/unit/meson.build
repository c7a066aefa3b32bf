# SPDX-License-Identifier: GPL-2.0-or-later

harness = declare_dependency(
  link_with: static_library('harness', test_driver_sources,
                            'harness/host.c', 'harness/pair.c',
                            'harness/peer.c', 'harness/pmem.c',
                            'harness/stream.c', 'harness/world.c',
                            dependencies: roce),
  dependencies: roce)

foreach name : [
  'packet', 'rules', 'transfer', 'keys',
]
  test(name, executable('test-' + name, 'test-' + name + '.c',
                        dependencies: harness,
                        override_options: ['optimization=0']),
       protocol: 'tap', timeout: 300)
endforeach
