"""Array helpers, the layout of rows, and checked settings."""
