"""The public ops, one module per family. Each turns NumPy-style arguments into kernel calls."""
