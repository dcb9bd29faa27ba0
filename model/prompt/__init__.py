"""Builds a prompt from messages: speaker labels, the chat template and trimming."""
