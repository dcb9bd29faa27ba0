"""Builds the running program from its parts, and does its background work."""
