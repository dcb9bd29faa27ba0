"""Loads checkpoints in the format of transformers."""
