"""Numpy kernels, one module per family. The backend casts each result to its inferred dtype."""
