"""Turns the name of a model into a ready runner, a tokenizer and facts."""
