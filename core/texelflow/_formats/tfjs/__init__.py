"""TensorFlow.js graph models: reads their JSON, and gives the graph runner their ops."""
