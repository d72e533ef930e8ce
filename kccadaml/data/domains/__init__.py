"""Infer a schema from a source and a target table, and stack the two."""
