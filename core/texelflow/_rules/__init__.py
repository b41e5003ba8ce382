"""Each family's simplifications, decompositions and gradients, in one module.

A simplification runs on every backend, and a decomposition where a backend lacks the kernel. All
three are written in ops, so they nest and run anywhere.
"""
