"""The events that the broker has yet to confirm, and the zones that events have announced.

Both are in one SQLite file, and change in one transaction. So whenever the daemon is killed, the
zones on disk are those that the events on disk lead to.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from localizer.base.errors import InputError
from localizer.io.storage.store import set_aside

FILE_NAME = "events.sqlite"
VERSION = 1

# Small pages, since a transaction holds a few hundred bytes and each page is written whole.
_SCHEMA = f"""
PRAGMA page_size = 512;
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS events (seq INTEGER PRIMARY KEY, payload BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS nodes (id TEXT PRIMARY KEY, zones TEXT, seq INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS counter (one INTEGER PRIMARY KEY, seq INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS outside ON nodes (seq) WHERE zones = '[]';
PRAGMA user_version = {VERSION};
"""


class Announced(NamedTuple):
    zones: list[str]  # innermost first
    seq: int  # of the node's last event


class Contents(NamedTuple):
    seq: int  # of the last event ever
    events: list[tuple[int, bytes]]
    nodes: dict[str, Announced]


class Journal:
    """For one thread at a time. `write` raises sqlite3.Error if the disk fails it."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self._db: sqlite3.Connection | None = None

    def read(self) -> Contents:
        """Return what is on disk. A damaged file is set aside, and reads as empty."""
        try:
            if self.path.exists():
                with closing(sqlite3.connect(self.path)) as db:
                    return self._contents(db)
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise InputError(f"{self.path}: cannot be read: {error}.") from None
            set_aside(self.path, error)
            Path(f"{self.path}-wal").unlink(missing_ok=True)
        return Contents(0, [], {})

    def write(self, news: Contents, *, keep_from: int, saved: int, whole: bool) -> None:
        """Add the news, and drop the events before `keep_from`.

        A node that has left every zone is remembered until the state that was `saved` has that
        event too. With `whole`, the news has every node.
        """
        db = self._db = self._db or self._open()
        # A lost confirmation only repeats an event, so it is not worth a wait for the disk.
        db.execute(f"PRAGMA synchronous = {'FULL' if news.nodes or whole else 'NORMAL'}")
        with db:
            if whole:
                db.execute("DELETE FROM nodes")
            db.executemany("REPLACE INTO events VALUES (?, ?)", news.events)
            db.executemany("REPLACE INTO nodes VALUES (?, ?, ?)", _rows(news.nodes))
            db.execute("REPLACE INTO counter VALUES (1, ?)", [news.seq])
            db.execute("DELETE FROM events WHERE seq < ?", [keep_from])
            db.execute("DELETE FROM nodes WHERE zones = '[]' AND seq <= ?", [saved])

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _open(self) -> sqlite3.Connection:
        db = sqlite3.connect(self.path, check_same_thread=False)
        try:
            db.executescript(_SCHEMA)
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _contents(self, db: sqlite3.Connection) -> Contents:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(f"{self.path}: was written by a later release. Upgrade localizer.")
        if not version:  # a kill cut its making short
            return Contents(0, [], {})
        nodes = db.execute("SELECT id, zones, seq FROM nodes")
        return Contents(
            db.execute("SELECT max(seq) FROM counter").fetchone()[0] or 0,
            db.execute("SELECT seq, payload FROM events ORDER BY seq").fetchall(),
            {node: Announced(json.loads(zones), seq) for node, zones, seq in nodes},
        )


def _rows(nodes: Mapping[str, Announced]) -> Sequence[tuple[str, str, int]]:
    return [(node, json.dumps(zones), seq) for node, (zones, seq) in nodes.items()]
