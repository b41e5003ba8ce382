"""Functions of functions: gradients and `jit`."""
