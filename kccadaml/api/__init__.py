"""The ways in from Python: `adapt`, and the scikit-learn estimators."""
