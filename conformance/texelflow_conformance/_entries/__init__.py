"""The entries, one module per family. References work out their own padding, axes and positions."""
