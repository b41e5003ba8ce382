"""TensorFlow.js graph models: their nodes, their ops, and an interpreter."""
