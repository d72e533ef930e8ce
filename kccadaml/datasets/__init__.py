"""Download the public data sets, and split them into source and target domains."""
