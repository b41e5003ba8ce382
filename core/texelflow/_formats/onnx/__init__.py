"""ONNX models: a file becomes `Op`s, which are rewritten, and then a program for the runner."""
