"""Kernels on dtypes that a backend lacks, in terms of their carriers."""
