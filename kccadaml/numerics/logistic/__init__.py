"""The logistic loss and its solver."""
