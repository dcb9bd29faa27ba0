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
    """
    -- Replies and refusals that Discord is not known to show in full. `progress` is JSON.
    -- A row outlives its turn, since half a reply must still lose its Stop button.
    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        root TEXT NOT NULL,
        conversation TEXT NOT NULL,
        created REAL NOT NULL,
        turn INTEGER,
        turn_is_current INTEGER NOT NULL,
        progress TEXT NOT NULL
    );
    CREATE INDEX deliveries_by_turn ON deliveries (turn);

    -- What they should say, as JSON. It is apart so that it goes with its turn or its author.
    CREATE TABLE delivery_contents (
        delivery INTEGER PRIMARY KEY REFERENCES deliveries ON DELETE CASCADE,
        source INTEGER REFERENCES turns ON DELETE CASCADE,
        author TEXT NOT NULL,
        content TEXT NOT NULL
    );
    CREATE INDEX delivery_contents_by_source ON delivery_contents (source);

    WITH RECURSIVE roots (key, root) AS (
        SELECT key, key FROM places WHERE parent IS NULL
        UNION ALL SELECT places.key, root FROM places JOIN roots ON parent = roots.key
    )
    INSERT INTO deliveries
    SELECT NULL, root, conversation, created, id, 0, json_object('messages', json((
        SELECT json_group_array(message)
        FROM (SELECT message FROM messages WHERE messages.turn = turns.id ORDER BY message)
    )))
    FROM rewrites JOIN turns ON id = rewrites.turn JOIN roots ON key = conversation;
    INSERT INTO delivery_contents
    SELECT deliveries.id, turn, author, '{}' FROM deliveries JOIN turns ON turns.id = turn;
    DROP TABLE rewrites;
    """,
    """
    -- A server's character cards and lorebooks. The large columns are last, to stay unread.
    CREATE TABLE documents (
        server TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        name TEXT NOT NULL,
        nickname TEXT NOT NULL,
        digest TEXT NOT NULL,
        avatar_digest TEXT NOT NULL,
        avatar BLOB NOT NULL,
        json BLOB NOT NULL,
        container BLOB NOT NULL,
        PRIMARY KEY (server, kind, key)
    );
    CREATE INDEX documents_by_avatar ON documents (avatar_digest);

    -- For a character's reply, its name and avatar as JSON.
    ALTER TABLE turns ADD COLUMN appearance TEXT;
    """,
    """
    -- The person who edited or began a reply, and the place of its text among its versions.
    ALTER TABLE turns ADD COLUMN writer TEXT;
    ALTER TABLE turns ADD COLUMN version_key INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX turns_by_writer ON turns (writer) WHERE writer IS NOT NULL;

    -- A reply's versions, apart from the one in its turn. Their keys ascend, with gaps.
    CREATE TABLE hidden_versions (
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        version_key INTEGER NOT NULL,
        writer TEXT,
        text TEXT NOT NULL,
        reasoning TEXT NOT NULL,
        record TEXT,
        PRIMARY KEY (turn, version_key)
    );
    CREATE INDEX hidden_versions_by_writer ON hidden_versions (writer) WHERE writer IS NOT NULL;

    -- AUTOINCREMENT, because buttons name duels that may have been deleted. `contenders` is JSON.
    CREATE TABLE duels (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        conversation TEXT NOT NULL REFERENCES places ON DELETE CASCADE,
        author TEXT,
        created REAL NOT NULL,
        model TEXT NOT NULL,
        contenders TEXT NOT NULL,
        is_revealed INTEGER NOT NULL
    );
    CREATE INDEX duels_by_conversation ON duels (conversation);
    CREATE INDEX duels_by_author ON duels (author);

    CREATE TABLE votes (
        duel INTEGER NOT NULL REFERENCES duels ON DELETE CASCADE,
        voter TEXT NOT NULL,
        choice TEXT NOT NULL,
        PRIMARY KEY (duel, voter)
    ) WITHOUT ROWID;
    CREATE INDEX votes_by_voter ON votes (voter);
    """,
    """
    -- Whether the speaker is a name that a proxy or a bridge gave the author.
    ALTER TABLE turns ADD COLUMN is_alias INTEGER NOT NULL DEFAULT 0;

    -- The replies that a webhook posted. Only that webhook can edit their messages.
    CREATE TABLE webhook_replies (
        turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
        webhook INTEGER NOT NULL,
        heading TEXT NOT NULL
    );
    """,
    """
    -- Attached pictures, by the SHA-256 of their data. Turns with the same picture share it.
    CREATE TABLE pictures (
        digest TEXT PRIMARY KEY,
        format TEXT NOT NULL,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        data BLOB NOT NULL
    );

    CREATE TABLE turn_pictures (
        turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        digest TEXT NOT NULL REFERENCES pictures,
        PRIMARY KEY (turn, digest)
    ) WITHOUT ROWID;
    CREATE INDEX turn_pictures_by_digest ON turn_pictures (digest);

    -- However the last turn with a picture goes, the picture goes with it.
    CREATE TRIGGER delete_unused_picture AFTER DELETE ON turn_pictures
    WHEN NOT EXISTS (SELECT 1 FROM turn_pictures WHERE digest = old.digest)
    BEGIN DELETE FROM pictures WHERE digest = old.digest; END;
    """,
]
