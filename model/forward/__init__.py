"""The forward passes, and the choice between them."""
