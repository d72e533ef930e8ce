"""Turn predictions into outputs: a class under a threshold, or a value and its interval."""
