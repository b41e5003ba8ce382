"""The OpenGL device, which runs a Schedule."""
