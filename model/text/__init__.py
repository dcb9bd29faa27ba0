"""Turns a reply's tokens into text, and that into reasoning and answer."""
