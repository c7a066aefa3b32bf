# SPDX-License-Identifier: GPL-2.0-or-later
"""Does in the current folder what programs expect of a disk."""

import mmap
import os
import sqlite3
import tempfile

with open("mapped", "w+b") as file:
    file.truncate(4096)
    with mmap.mmap(file.fileno(), 4096) as memory:
        memory[:6] = b"stored"
        assert os.pread(file.fileno(), 6, 0) == b"stored"
        os.pwrite(file.fileno(), b" written", 6)
        assert memory[:14] == b"stored written"
        memory[14:15] = b"!"

with tempfile.TemporaryFile(dir=".") as file:
    file.write(b"0123456789")
    file.truncate(4)
    file.seek(0)
    assert (os.fstat(file.fileno()).st_size, file.read()) == (4, b"0123")

writer, reader = sqlite3.connect("db"), sqlite3.connect("db")
assert writer.execute("pragma journal_mode=wal").fetchone() == ("wal",)
writer.executescript("create table t(n); insert into t values (7)")
assert reader.execute("select n from t").fetchall() == [(7,)]
reader.close()
writer.close()
