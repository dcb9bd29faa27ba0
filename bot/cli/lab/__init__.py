"""The work of the lab's commands, one to a module: `try`, `sweep` and `plugin`."""
