"""Character cards and lorebooks: their files, their macros and what they put in a prompt."""
