"""The lab's tools on the command line: `try`, `sweep` and `plugin`."""
