"""Data, tasks and helpers that the benchmarks share."""
