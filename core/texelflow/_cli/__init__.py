"""The `texelflow` command."""
