# SPDX-License-Identifier: GPL-2.0-or-later
"""Other people's software under the sanitizer, and the launcher's commands."""
