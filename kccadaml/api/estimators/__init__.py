"""scikit-learn estimators: they check input and run the steps."""
