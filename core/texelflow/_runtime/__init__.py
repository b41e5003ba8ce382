"""Tensors, variables and backends, and the path from a kernel call to a backend."""
