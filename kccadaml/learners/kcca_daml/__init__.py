"""KCCA-DAML: the geometry that all steps share, then the paper's five steps in order."""
