"""A bounded load run of the Discord bot against the loopback server, with injected faults."""
