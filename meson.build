# SPDX-License-Identifier: GPL-2.0-or-later

# The engine on its own, with its tests. QEMU's build does not read this file.
project('rxe-flush', 'c',
        default_options: ['c_std=gnu11', 'buildtype=debugoptimized',
                          'warning_level=2', 'werror=true'],
        meson_version: '>=1.0')

add_project_arguments('-D_GNU_SOURCE', '-Wno-unused-parameter',
                      '-Wmissing-prototypes', '-Wshadow', language: 'c')

subdir('hw/lockstep')
subdir('hw/rdma')

roce_includes = include_directories('.', 'include')
roce_needs = [dependency('glib-2.0'), dependency('libisal')]
roce = declare_dependency(
  link_with: static_library('roce', rxf_core_sources,
                            include_directories: roce_includes,
                            dependencies: roce_needs),
  include_directories: roce_includes,
  dependencies: roce_needs)

subdir('tools/trace')
subdir('tests/lib')
fuzzing = meson.get_external_property('fuzzing', false)
if not fuzzing
  subdir('tests/unit')
endif
subdir('tests/fuzz')
