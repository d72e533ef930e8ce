"""The members of the combined model. Start at `steps.py`, and then `registry.py`, which lists them.

    kcca_daml/    the paper's method, in five steps, and its baselines
    student       a Gaussian process on the labelled target rows, centred on the teachers
    pooled        one model of the source's and the target's labelled rows together
    score_forest  with no source to pool, a forest on the labelled rows and the old scores

`ensemble` fits them, and weighs them by their `priors` and their held-out predictions.
"""
