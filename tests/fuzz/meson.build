# SPDX-License-Identifier: GPL-2.0-or-later

if fuzzing
  # Only the engine's coverage steers the fuzzer
  executable('fuzz', 'command.c', 'context.c', 'frame.c', 'link.c', 'main.c',
             'mutate.c', 'rig.c', 'seeds.c', 'steps.c', 'audit.c',
             test_driver_sources,
             '../unit/harness/host.c', '../unit/harness/pmem.c',
             '../unit/harness/stream.c', '../unit/harness/world.c',
             '../unit/harness/ports.c',
             c_args: '-fno-sanitize=fuzzer-no-link',
             link_args: '-fsanitize=fuzzer', dependencies: roce)
else
  test('findings', executable('test-findings', 'test-findings.c',
                              dependencies: harness,
                              override_options: ['optimization=0']),
       protocol: 'tap')
endif
