"""The database's schema. A released script never changes: append another."""

MIGRATIONS = [
    """
    CREATE TABLE places (
        key TEXT PRIMARY KEY,
        parent TEXT REFERENCES places ON DELETE CASCADE
    ) WITHOUT ROWID;
    CREATE INDEX places_by_parent ON places (parent);

    -- Sparse overrides. A value is JSON.
    CREATE TABLE settings (
        place TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (place, name)
    );

    -- What /pipeline undo goes back to. NULL is "no override".
    CREATE TABLE earlier_pipelines (
        id INTEGER PRIMARY KEY,
        place TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        value TEXT
    );
    CREATE INDEX earlier_pipelines_by_place ON earlier_pipelines (place);

    -- A server's presets, personas and access rules. A value is JSON.
    CREATE TABLE saved (
        server TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (server, kind, name)
    );

    -- AUTOINCREMENT, because buttons and records name turns that may have been deleted.
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        conversation TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        role TEXT NOT NULL,
        author TEXT NOT NULL,
        speaker TEXT NOT NULL,
        created REAL NOT NULL,
        status TEXT NOT NULL,
        refers_to INTEGER,
        text TEXT NOT NULL,
        attachments TEXT NOT NULL,
        reasoning TEXT NOT NULL,
        record TEXT
    );
    CREATE INDEX turns_by_conversation ON turns (conversation);
    CREATE INDEX turns_by_author ON turns (author);
    CREATE INDEX turns_by_age ON turns (created);
    CREATE INDEX pending_turns ON turns (status) WHERE status = 'pending';

    -- Discord's messages. A split reply has several, and a thread's copy of a turn shares them.
    CREATE TABLE messages (
        message INTEGER NOT NULL,
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        PRIMARY KEY (message, turn)
    ) WITHOUT ROWID;
    CREATE INDEX messages_by_turn ON messages (turn);

    -- Replies whose messages show a new attempt, and so not their stored text.
    CREATE TABLE rewrites (turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE);

    CREATE TABLE typed_lines (
        id INTEGER PRIMARY KEY,
        author TEXT NOT NULL,
        created REAL NOT NULL,
        line TEXT NOT NULL
    );
    """,
]
