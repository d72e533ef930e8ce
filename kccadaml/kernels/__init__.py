"""Kernels, the matrices and graphs made from them, and the fits on those matrices."""
