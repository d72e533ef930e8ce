"""Combine candidates, and say what their held-out predictions show."""
