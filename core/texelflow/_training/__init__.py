"""Optimizers, losses, metrics, callbacks, and the models that are trained with them."""
