# SPDX-License-Identifier: GPL-2.0-or-later

if not config_all_devices.has_key('CONFIG_RXE_FLUSH_PCI')
  subdir_done()
endif

# No sanitizer: it is also preloaded into the shell that starts QEMU
rxf_shim = shared_module('msync-shim', 'msync-shim.c', name_prefix: '',
                         c_args: '-fno-sanitize=all',
                         link_args: '-fno-sanitize=all')
rxf_shim_path = custom_target(
  output: 'msync-shim-path.h', depends: rxf_shim, capture: true,
  command: ['echo', '#define RXF_SHIM_PATH "rxe-flush/msync-shim.so"'])

rxf_streams = []
foreach name : ['stream-v1', 'stream-v3', 'stream-v4']
  rxf_streams += custom_target(
    input: name + '.bin', output: name + '.h', capture: true,
    command: [python, '-c',
              'import sys; print(*open(sys.argv[1], "rb").read(), sep=",")',
              '@INPUT@'])
endforeach

qtests += {'rxe-flush-test': [
  files(
    '../../../hw/rdma/roce/wire/packet.c',
    '../../../hw/rdma/roce/wire/probe-frame.c',
    '../../lib/driver.c',
    '../../lib/post.c',
    '../../lib/verbs.c',
    'gate.c',
    'machine.c',
    'monitor.c',
    'nic.c',
    'pair.c',
    'wire.c',
    'test-abuse-admin.c',
    'test-abuse-dma.c',
    'test-abuse-ring.c',
    'test-ethernet.c',
    'test-example.c',
    'test-fault.c',
    'test-interrupt.c',
    'test-migrate.c',
    'test-old-stream.c',
    'test-pci.c',
    'test-pmem.c',
    'test-power.c',
    'test-rdma.c',
    'test-monitor.c',
    'test-thread.c',
  ),
  rxf_shim_path,
  rxf_streams,
  zlib,
  dependency('libisal', method: 'pkg-config'),
]}
