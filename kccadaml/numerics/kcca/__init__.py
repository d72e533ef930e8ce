"""The learned pairing of the two domains, and the weights that correlate them."""
