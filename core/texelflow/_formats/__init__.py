"""Model files and their weights."""
