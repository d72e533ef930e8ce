"""The public data sets, and the paper's tasks on them."""
