"""The benchmark behind `texelflow bench`."""
