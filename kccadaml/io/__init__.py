"""Read files and frames as tables of cells."""
