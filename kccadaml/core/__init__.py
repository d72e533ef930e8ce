"""The types and small operations that every step shares."""
