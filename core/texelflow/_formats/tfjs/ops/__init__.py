"""Graph ops, one module per family. Each is a function of its node and its input values."""
