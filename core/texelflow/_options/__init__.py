"""What commands share, also those of other packages: kinds of values, and a model's inputs."""
