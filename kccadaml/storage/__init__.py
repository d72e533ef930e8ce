"""The model file: reading and writing it, and the names that it stores."""
