"""The `kccadaml` command."""
