"""Dtypes, specs, the base of kernels, trees and text. Nothing here knows a tensor."""
