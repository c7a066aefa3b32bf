# SPDX-License-Identifier: GPL-2.0-or-later

test_driver_sources = files('driver.c', 'paging.c', 'post.c', 'verbs.c')
