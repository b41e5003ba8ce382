"""Kernel declarations, one module per family: attributes, validation and shape inference."""
