"""What kernels and the compiler share: values, layouts and the Target."""
