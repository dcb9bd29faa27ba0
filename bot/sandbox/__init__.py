"""Keeps plugin code and large parses out of the bot's process, so that neither can stall it.

It guards against mistakes and not against malice: the child process has the bot's own rights.
"""
