"""TensorFlow.js model files."""
