"""ONNX ops, one module per family. Inputs are positional, and attributes are keywords."""
