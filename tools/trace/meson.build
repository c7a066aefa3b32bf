# SPDX-License-Identifier: GPL-2.0-or-later

# For its warnings and its tests. The launcher compiles its own.
tracer = executable('rxe-flush-trace', 'describe.c', 'line.c', 'main.c',
                    'merge.c', 'node.c', 'print.c',
                    include_directories: roce_includes,
                    dependencies: dependency('glib-2.0'))
