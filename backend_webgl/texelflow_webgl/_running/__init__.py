"""What running a Schedule takes on any device: textures, their pool, and programs."""
