"""The chat service and its front ends. Private: nothing in this package is a stable API."""
