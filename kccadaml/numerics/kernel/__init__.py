"""Kernels between rows, and the scales and distances behind them."""
