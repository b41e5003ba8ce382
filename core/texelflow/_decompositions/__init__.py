"""Kernels written in other kernels, one module per family.

A decomposition runs where a backend lacks the kernel. A simplification runs on every backend.
"""
