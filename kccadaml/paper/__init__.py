"""What the paper's experiments add to its method: the textbook models and the order study."""
