"""Calibrate and choose among settings on held-out rows."""
