"""The public data sets, and the tasks that are cut from them."""
