# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that other commands can join, through a socket in the cache.

A request and its reply are each a line of JSON. After the reply to `exec`
come the messages of vm/agent.py, for one job, and then a second reply.
"""
