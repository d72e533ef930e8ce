"""All support for what earlier releases stored: their model files, and their DVC projects."""
