"""The worker process that hosts the engine, and its supervision by the main process."""
