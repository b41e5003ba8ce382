"""Models that Keras itself wrote, and that follow its rules rather than those of TensorFlow.js."""
