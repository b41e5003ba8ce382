"""Functions and models as static graphs, for use outside Python."""
