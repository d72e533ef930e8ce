"""All that is computed from the rows before any target label is seen."""
