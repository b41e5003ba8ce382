"""Gradient rules, one module per family. They are written in ops, so they nest and run anywhere."""
