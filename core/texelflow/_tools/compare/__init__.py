"""Runs one function on several backends, and finds the first kernel that goes wrong."""
