"""The chat commands: how one is declared and run, and a file for each group."""
