"""One module a pipeline stage: read the parameters, call the package, write the outputs."""
