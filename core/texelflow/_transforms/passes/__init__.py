"""What happens to a traced graph before a backend compiles it."""
