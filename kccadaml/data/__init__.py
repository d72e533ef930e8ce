"""Public data sets and users' tables, on their way to rows of numbers."""
