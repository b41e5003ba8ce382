"""What layers are configured with: activations, initializers and their kin."""
