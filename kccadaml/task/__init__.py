"""Build a task from tables or arrays: its rows in order, their labels, and the folds."""
