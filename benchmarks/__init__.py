"""Every figure in the docs comes from one of these commands: `python -m benchmarks.NAME`."""
