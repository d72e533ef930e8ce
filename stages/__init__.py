"""One module for each pipeline stage: read its inputs, call the package, write its outputs."""
