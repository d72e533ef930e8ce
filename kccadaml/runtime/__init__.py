"""What any program needs to run: safe writes, messages, caches and parallel tasks."""
