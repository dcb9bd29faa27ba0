"""Finds and loads plugins, and keeps their steps by name."""
