"""Migrates a database, and is killed just before its Nth SQL statement.

Each fork tries one N on a copy of its own, until one is not killed. Prints how many were.
"""

import itertools
import os
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

from samplecord.config.storage.database import Database


def migrate(folder, fatal):
    connect, statements = sqlite3.connect, itertools.count(1)

    def die_in_time(statement):
        if next(statements) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        # With so small a cache, pages reach the disk before the commit, as a large file's do.
        connection.execute("PRAGMA cache_size = 1")
        connection.set_trace_callback(die_in_time)
        return connection

    sqlite3.connect = traced
    database = Database(folder)
    # The last kill comes after the commit, and before the log is written back.
    database.connection.execute("SELECT 1")


def main(original, parent):
    for fatal in itertools.count(1):
        folder = parent / str(fatal)
        folder.mkdir()
        shutil.copy(original, folder)
        if not (child := os.fork()):
            migrate(folder, fatal)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            print(fatal - 1)
            return code


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
