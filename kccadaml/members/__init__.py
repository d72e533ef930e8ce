"""The members of the combined model."""
