"""Turn a table's columns into features, by a stored schema."""
