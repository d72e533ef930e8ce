"""Read cells as what they stand for: numbers, units, dates, categories, vectors and labels."""
