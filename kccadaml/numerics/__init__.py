"""Arrays in, arrays out. Scores and weights are class-major: (..., classes, rows)."""
