"""The `texelflow` command. Only its modules import rich."""
