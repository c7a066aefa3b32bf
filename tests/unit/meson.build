# SPDX-License-Identifier: GPL-2.0-or-later

harness = declare_dependency(
  link_with: static_library('harness', test_driver_sources,
                            'harness/board.c', 'harness/host.c',
                            'harness/pair.c', 'harness/ports.c',
                            'harness/peer.c', 'harness/pmem.c',
                            'harness/sanitize.c', 'harness/stream.c',
                            'harness/world.c',
                            dependencies: roce),
  dependencies: roce)

foreach name : [
  'offload', 'packet', 'rules', 'transfer', 'keys', 'states', 'queues',
  'unreliable', 'retry', 'responder', 'limits', 'busy', 'fault', 'pmem',
  'migrate', 'order', 'silence', 'port', 'link', 'sanitize', 'shuffle',
  'other-nics', 'paging', 'contexts', 'completions', 'reregister', 'xrc',
  'failure', 'sanitize-answers', 'sanitize-reports', 'sanitize-rings', 'poll',
]
  test(name, executable('test-' + name, 'test-' + name + '.c',
                        dependencies: harness,
                        override_options: ['optimization=0']),
       protocol: 'tap', timeout: 300)
endforeach

test('timeline', executable('test-timeline', 'test-timeline.c',
                            dependencies: harness,
                            override_options: ['optimization=0']),
     env: {'TRACER': tracer.full_path()}, depends: tracer, protocol: 'tap')

test('lockstep', executable('test-lockstep', 'test-lockstep.c',
                            lockstep_core_sources, dependencies: roce),
     protocol: 'tap')

test('intervals', executable('test-intervals', 'test-intervals.c',
                             '../../guest/witness/intervals.c',
                             dependencies: roce),
     protocol: 'tap')

simulator = declare_dependency(
  link_with: static_library('simulator', 'sim/events.c', 'sim/model.c',
                            'sim/network.c', 'sim/pager.c', 'sim/power.c',
                            'sim/run.c', 'sim/setup.c', 'sim/sanitized.c',
                            'sim/traced.c', 'sim/workload.c',
                            dependencies: harness),
  dependencies: harness)
executable('simulate', 'sim/main.c', dependencies: simulator)
# The simulator names the seed when a sanitizer aborts
test('simulator', executable('test-simulator', 'test-simulator.c',
                             dependencies: simulator),
     env: {'ASAN_OPTIONS': 'abort_on_error=1',
           'UBSAN_OPTIONS': 'halt_on_error=1:abort_on_error=1'},
     protocol: 'tap', timeout: 300)
test('planted-bugs-apply', find_program('sim/plant-bugs.py'))
test('layers', find_program('check-layers.py'))
