"""A pipeline of steps: its text, its parameters, edits to it and advice on it."""
