"""A fitted model with its preprocessing: its file, its predictions and its suggestions."""
