"""`kccadaml.adapt` and its result, which a notebook and `kccadaml fit` both use."""
