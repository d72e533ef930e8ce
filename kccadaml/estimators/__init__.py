"""scikit-learn estimators: they check input and call the numerics."""
