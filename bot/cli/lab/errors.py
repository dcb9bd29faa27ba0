"""A refusal by one of the lab's command-line tools."""


class LabError(Exception):
    """The message names the cause and the remedy, on one line."""
