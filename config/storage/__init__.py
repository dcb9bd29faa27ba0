"""The SQLite database: conversations, settings, deletion and backups."""
