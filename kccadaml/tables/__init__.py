"""Read users' files into tables of cells."""
