"""The worker process: the bot's side of it, the child's side, and their protocol."""
