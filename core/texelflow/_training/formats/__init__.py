"""The files of layers models."""
