"""Keras-style layers, with Keras's argument names."""

from texelflow.layers._layer import Layer, Symbol, register
from texelflow.layers._linear import Dense

__all__ = ["Dense", "Layer", "Symbol", "register"]
