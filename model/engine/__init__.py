"""The inference engine. It runs in the worker process."""
